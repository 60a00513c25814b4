"""What the compiled MLP promises beyond the common contract."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features
from numpy.testing import assert_allclose, assert_array_equal

from fedrl.networks.layers import plain_layers, split_layers
from fedrl.networks.mlp import MLP


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def outputs_and_gradient(network, inputs, slope):
    outputs = network.forward(inputs).copy()
    network.backward(slope)
    return np.concatenate([outputs.ravel(), network.gradient()])


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_row_has_the_same_bits_in_any_batch(activation):
    network, inputs = MLP(21, [50, 33], 18, seed=0, dueling=True, activation=activation), normal(20_001, 21)
    expected = network.forward(inputs).copy()
    for rows in range(300):
        assert_array_equal(network.predict(inputs[rows : 2 * rows]), expected[rows : 2 * rows])
    assert_array_equal(network.predict(inputs), expected)


def test_results_depend_on_neither_alignment_nor_earlier_calls():
    network, inputs, slope = MLP(19, [21], 3, seed=0), normal(37, 19), normal(37, 3)
    expected = outputs_and_gradient(network, inputs, slope)
    outputs_and_gradient(network, normal(128, 19) * np.nan, normal(128, 3) * np.nan)
    for shift in range(1, 5):
        moved = [np.append(normal(shift), array)[shift:].reshape(array.shape) for array in (inputs, slope)]
        assert_array_equal(outputs_and_gradient(network, *moved), expected)


def test_tanh_is_accurate_and_bounded():
    network = MLP(1, [1], 1, seed=0, activation="tanh")
    network.set_parameters(np.array([1, 0, 1, 0], np.float32))
    sizes = np.concatenate([np.linspace(0, 12, 100_000), np.logspace(-30, 38, 1000), [np.inf]])
    inputs = np.concatenate([sizes, -sizes]).astype(np.float32)[:, None]
    outputs = network.predict(inputs)
    assert_allclose(outputs, np.tanh(inputs.astype(float)), rtol=5e-7)
    assert np.abs(outputs).max() == 1


def test_initial_parameters_fill_torchs_range():
    flat = MLP(100, [400], 300, seed=3, last_scale=0.01).parameters
    for layer, bound in zip(split_layers(flat, [100, 400, 300]), [1 / 10, 0.01 / 20], strict=True):
        for part in layer:
            assert_allclose([part.min(), part.max()], [-bound, bound], rtol=0.05)
    assert not np.array_equal(flat, MLP(100, [400], 300, seed=4, last_scale=0.01).parameters)


@pytest.mark.parametrize("dueling", [False, True])
def test_plain_layers_compute_the_same_function(dueling):
    network, inputs = MLP(5, [9], 4, seed=0, dueling=dueling), normal(6, 5)
    expected = network.predict(inputs)
    (first, first_bias), (last, last_bias) = plain_layers(network.parameters, 5, [9], 4, dueling)
    network.parameters[:] = 0
    assert_allclose(np.maximum(inputs @ first.T + first_bias, 0) @ last.T + last_bias, expected, atol=1e-6)


def test_impossible_networks_are_refused():
    with pytest.raises(ValueError, match="at least one unit"):
        MLP(4, [0], 2, seed=0)
    with pytest.raises(ValueError, match="relu, tanh"):
        MLP(4, [8], 2, seed=0, activation="gelu")
    with pytest.raises(ValueError, match="same shape"):
        MLP(4, [8], 2, seed=0).polyak_update(MLP(4, [9], 2, seed=0), 0.5)


ON_ANOTHER_CPU = """
import sys
import numpy as np
from fedrl.networks.mlp import MLP
network = MLP(37, [70, 29], 19, seed=0, dueling=True)
outputs = network.forward(np.load("inputs.npy"))
network.backward(outputs)
np.save("gradient.npy", network.gradient())
assert not {"torch", "ray"} & set(sys.modules)
"""


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["128 bits", "256 bits"])
def test_narrower_vector_units_agree(features, tmp_path):
    if features and not set(features.split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip("this CPU lacks the instructions")
    network, inputs = MLP(37, [70, 29], 19, seed=0, dueling=True), normal(85, 37)
    network.backward(network.forward(inputs))
    np.save(tmp_path / "inputs.npy", inputs)
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", ON_ANOTHER_CPU], cwd=tmp_path, env=environment, check=True)
    assert_allclose(np.load(tmp_path / "gradient.npy"), network.gradient(), atol=2e-5)


@pytest.mark.parametrize("hidden", [[], [21, 9]])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_listed_inputs_give_what_the_full_rows_give(hidden, activation):
    rng, options = np.random.default_rng(1), {"seed": 0, "dueling": True, "activation": activation}
    indices, values, slope = rng.integers(40, size=(150, 3)), normal(150, 3), normal(150, 4)
    full = np.zeros((150, 40), np.float32)
    np.add.at(full, (np.arange(150)[:, None], indices), values)
    pairs = np.stack([indices, values], axis=-1).reshape(150, 6).astype(np.float32)
    listed = MLP(40, hidden, 4, listed=3, **options).clone()
    expected = outputs_and_gradient(MLP(40, hidden, 4, **options), full, slope)
    assert_allclose(outputs_and_gradient(listed, pairs, slope), expected, atol=2e-5)


@pytest.mark.parametrize("index", [-1, 40, np.nan])
def test_a_listed_index_outside_the_network_is_refused(index):
    with pytest.raises(ValueError, match="index"):
        MLP(40, [3], 2, seed=0, listed=1).predict(np.array([[index, 1]], np.float32))
