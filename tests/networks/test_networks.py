"""The contract of both back ends, with torch's autograd and Adam as the oracle."""

import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from fedrl.networks.mlp import MLP
from fedrl.networks.torch_modules import mlp_module
from fedrl.networks.torch_network import TorchNetwork


@dataclass
class Shape:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    dueling: bool = False
    activation: str = "relu"

    def build(self, backend, seed=0):
        if backend == "compiled":
            return MLP(**vars(self), seed=seed)
        return TorchNetwork(mlp_module(**vars(self), seed=seed), input_shape=[self.inputs], device=backend)

    def batch(self, rows, seed=0):
        """Inputs, and a gradient for the outputs."""
        rng = np.random.default_rng(seed)
        return [rng.standard_normal((rows, size), np.float32) for size in (self.inputs, self.outputs)]

    def train(self, network, seeds):
        for seed in seeds:
            inputs, slope = self.batch(9, seed)
            network.forward(inputs)
            network.backward(slope)
            network.step(0.01, 1.0)
        return network


SMALL = Shape(5, (19, 7), 3, dueling=True)
SHAPES = [
    Shape(1, (), 1),
    Shape(6, (), 4, dueling=True),
    Shape(4, (24, 24), 2),
    Shape(4, (64, 64), 2, activation="tanh"),
    Shape(37, (65, 1, 33), 17, dueling=True, activation="tanh"),
    Shape(150, (256,), 50, dueling=True),
    Shape(16, (47, 130), 81),
]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["compiled", "cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def backend(request):
    return request.param


def assert_near(actual, expected):
    expected = expected.detach().numpy()
    assert actual.dtype == np.float32
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max(initial=0.1))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_outputs_and_gradients_match_autograd(backend, shape):
    network, oracle = shape.build(backend), mlp_module(**vars(shape), seed=0).double()
    for rows in (33, 1, 0, 64, 15, 48, 201, 65):
        inputs, slope = shape.batch(rows, seed=rows)
        expected = oracle(torch.tensor(inputs).double())
        parts = torch.autograd.grad(expected, list(oracle.parameters()), torch.tensor(slope).double())
        assert_near(network.predict(inputs), expected)
        assert_near(network.forward(inputs), expected)
        network.backward(slope)
        assert_near(network.gradient(), parameters_to_vector(parts))


@pytest.mark.parametrize("max_norm", [0.0, 0.05, 1e6])
def test_steps_match_adam(backend, max_norm):
    network, oracle = SMALL.build(backend), mlp_module(**vars(SMALL), seed=0)
    optimiser = torch.optim.Adam(oracle.parameters())
    for step in range(25):
        inputs, slope = SMALL.batch(20, step)
        slope *= 10.0 ** (step % 3 - 1)  # Adam ignores a constant scale, so a varying one exposes the clip.
        lr = optimiser.param_groups[0]["lr"] = 0.01 / (1 + step)
        network.forward(inputs)
        network.backward(slope)
        unclipped = network.gradient().copy()
        network.step(lr, max_norm)
        assert_array_equal(network.gradient(), unclipped)
        optimiser.zero_grad()
        oracle(torch.tensor(inputs)).backward(torch.tensor(slope))
        if max_norm:
            clip_grad_norm_(oracle.parameters(), max_norm)
        optimiser.step()
    assert_near(network.get_parameters(), parameters_to_vector(oracle.parameters()))


def test_a_pending_forward_survives_predictions_and_reused_arrays(backend):
    network = SMALL.build(backend)
    inputs, slope = SMALL.batch(70)
    expected_outputs = network.forward(inputs).copy()
    network.backward(slope)
    expected = network.gradient().copy()

    outputs = network.forward(inputs)
    inputs[:] = 9
    network.predict(inputs)
    network.predict(SMALL.batch(500)[0])
    assert_array_equal(outputs, expected_outputs)
    outputs[:] = slope
    network.backward(outputs)
    assert_array_equal(network.gradient(), expected)


def test_read_only_arrays_are_accepted(backend):
    network, source = SMALL.build(backend), SMALL.build(backend, seed=1)
    inputs, slope, flat = *SMALL.batch(3), source.get_parameters()
    for array in (inputs, slope, flat):
        array.flags.writeable = False
    network.set_parameters(flat)
    for each in (network, source):
        each.forward(inputs)
        each.backward(slope)
    assert_array_equal(network.gradient(), source.gradient())


def test_training_goes_on_from_a_state_or_a_pickle_with_identical_bits(backend):
    network = SMALL.train(SMALL.build(backend), range(3))
    state, pickled = network.get_state(), pickle.dumps(network)
    json.dumps({key: value for key, value in state.items() if not isinstance(value, np.ndarray)})
    expected = SMALL.train(network, range(3, 6)).get_parameters()

    restored = SMALL.train(SMALL.build(backend, seed=1), [7])
    restored.set_state(state)
    for copy in (restored, pickle.loads(pickled)):
        assert_array_equal(SMALL.train(copy, range(3, 6)).get_parameters(), expected)


def test_a_twin_is_independent_and_follows(backend):
    network = SMALL.train(SMALL.build(backend), [0])
    twin, before = network.clone(), network.get_parameters()
    after = SMALL.train(network, [1, 2]).get_parameters()
    assert_array_equal(twin.get_parameters(), before)
    assert twin.get_state()["steps"] == 0
    assert not twin.get_state()["moments"].any()

    twin.polyak_update(network, 0.25)
    assert_allclose(twin.get_parameters(), 0.75 * before + 0.25 * after, atol=1e-7)
    twin.set_parameters(np.full_like(before, np.nan))
    twin.polyak_update(network, 1.0)
    inputs, _ = SMALL.batch(4)
    assert_array_equal(twin.get_parameters(), after)
    assert_array_equal(twin.predict(inputs), network.predict(inputs))


def test_moments_are_flushed_before_they_become_denormal(backend):
    network = SMALL.build(backend)
    state = network.get_state()
    state["moments"][:] = 1.2e-38
    state["moments"][:, 0] = 1e-20
    network.set_state(state)
    network.step(0.01)
    moments = network.get_state()["moments"]
    assert moments[:, 0].all()
    assert not moments[:, 1:].any()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("max_norm", [0.0, 1.0])
def test_nan_spreads_to_its_row_and_to_the_parameters(backend, activation, max_norm):
    shape = Shape(3, (8, 8), 2, activation=activation)
    network, (inputs, slope) = shape.build(backend), shape.batch(5)
    inputs[2, 1] = np.nan
    assert np.isnan(network.forward(inputs)).sum(axis=1).tolist() == [0, 0, 2, 0, 0]
    network.backward(slope)
    network.step(0.01, max_norm)
    assert np.isnan(network.predict(shape.batch(5)[0])).all()


def test_wrong_shapes_and_order_are_refused(backend):
    network, (inputs, slope) = SMALL.build(backend), SMALL.batch(4)
    with pytest.raises(RuntimeError, match="needs a forward"):
        network.backward(slope)
    with pytest.raises(ValueError, match=r"features|reshape"):
        network.predict(np.zeros((4, 6), np.float32))
    network.forward(inputs)
    for wrong in (slope[:3], np.zeros((4, 4), np.float32)):
        with pytest.raises(ValueError, match="output gradient"):
            network.backward(wrong)
    with pytest.raises(ValueError, match="parameters of shape"):
        network.set_parameters(np.zeros(1, np.float32))
    with pytest.raises(ValueError, match="of shape"):
        network.set_state(SHAPES[0].build(backend).get_state())
