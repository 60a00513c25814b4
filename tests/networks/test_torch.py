"""Users' own torch modules: buffers, dropout, frozen parts, and how they are built."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from torch import nn

from fedrl.networks.mlp import MLP
from fedrl.networks.torch_modules import build, mlp_module, share
from fedrl.networks.torch_network import TorchNetwork

IMAGE = (2, 5, 5)
INPUTS = np.random.default_rng(0).standard_normal((8, 50), np.float32)
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    return request.param


def convolutional(input_shape, outputs, channels=3):
    features = [nn.Conv2d(input_shape[0], channels, 3), nn.BatchNorm2d(channels), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*features, nn.Dropout(0.5), nn.LazyLinear(outputs))


def image_network(device, seed=0):
    module = build(convolutional, IMAGE, 4, seed, True, {"channels": 2})
    return TorchNetwork(module, input_shape=IMAGE, device=device, seed=seed)


def train(network, steps):
    for _ in range(steps):
        network.backward(network.forward(INPUTS))
        network.step(0.01)
    return network


def test_predict_is_in_eval_mode_and_forward_in_train_mode(device):
    network = image_network(device)
    before = network.get_state()
    assert_allclose(network.predict(INPUTS[:1]), network.predict(INPUTS)[:1], atol=1e-3)
    assert_equal(network.get_state(), before)
    assert not np.allclose(network.forward(INPUTS), network.forward(INPUTS))
    assert network.get_state()["buffers"]["module.1.num_batches_tracked"] == 2
    assert {tensor.device.type for tensor in network.module.state_dict().values()} == {device}


def test_a_state_carries_buffers_and_dropout(device):
    network, restored = train(image_network(device), 2), image_network(device, seed=1)
    restored.set_state(network.get_state())
    assert_equal(train(restored, 3).get_state(), train(network, 3).get_state())


def test_the_global_generator_is_neither_used_nor_moved(device):
    generator_state = torch.cuda.get_rng_state if device == "cuda" else torch.get_rng_state
    results = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        before = generator_state()
        mlp_module(3, [4], 2, seed=0)
        results.append(train(image_network(device), 2).get_parameters())
        assert torch.equal(generator_state(), before)
    assert_array_equal(*results)


def test_buffers_follow(device):
    network = image_network(device)
    network.module.register_buffer("mask", torch.tensor([0, -torch.inf], device=device))
    twin = network.clone()
    buffers = train(network, 2).get_state()["buffers"]
    twin.polyak_update(network, 0.5)
    followed = twin.get_state()["buffers"]
    assert_allclose(followed["module.1.running_mean"], buffers["module.1.running_mean"] / 2)
    assert followed["module.1.num_batches_tracked"] == 2
    assert followed["mask"].tolist() == [0, -np.inf]
    twin.polyak_update(network, 1.0)
    assert_array_equal(twin.predict(INPUTS), network.predict(INPUTS))


def test_frozen_and_unused_parameters_stay_put(device):
    module = mlp_module(50, [6], 2, seed=0)
    module[0].requires_grad_(False)
    module.unused = nn.Parameter(torch.ones(3))
    network = TorchNetwork(module, input_shape=[50], device=device)
    before = {name: parameter.clone() for name, parameter in module.named_parameters()}
    train(network, 2)
    moved = {name for name, parameter in module.named_parameters() if not parameter.equal(before[name])}
    assert moved == {"2.weight", "2.bias"}


def test_a_shared_module_tracks_the_compiled_network():
    options = {"seed": 5, "dueling": True, "last_scale": 0.1}
    network, module = MLP(50, [7], 3, **options), mlp_module(50, [7], 3, **options)
    assert_array_equal(nn.utils.parameters_to_vector(module.parameters()).detach(), network.parameters)
    share(module, network.parameters)
    network.set_state(train(network.clone(), 2).get_state())
    train(network, 2)
    assert_allclose(module(torch.tensor(INPUTS)).detach(), network.predict(INPUTS), atol=1e-6)
    with pytest.raises(ValueError, match="has 389 parameters"):
        share(module, network.parameters[1:])


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda shape, outputs: nn.Linear(3, outputs + 1), r"shape \(2, 4\), not \(2, 5\)"),
        (lambda shape, outputs: nn.Linear(9, outputs), r"inputs of shape \(2, 3\).* fails"),
        (lambda shape, outputs: nn.GRU(3, outputs), "not a tuple"),
        (lambda shape, outputs: None, "must return a torch.nn.Module"),
    ],
)
def test_a_wrong_factory_is_explained(factory, message):
    with pytest.raises(ValueError, match=message):
        build(factory, [3], 4, 0, False, {})


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_missing_device_is_explained(name):
    with pytest.raises(ValueError, match=name):
        TorchNetwork(nn.Linear(1, 1), input_shape=[1], device=name)
