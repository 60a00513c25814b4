"""A saved policy: its answers, what it refuses, and what loading it imports."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from support.jobs import bandit_job, random_job

import fedrl
from fedrl.core.features import Features
from fedrl.core.policy import Policy, save_policies
from fedrl.core.saved import Perceptron
from fedrl.core.spaces import Layout
from fedrl.networks.layers import initial_parameters, split_layers


def perceptron(space):
    layout = Layout.of(space)
    sizes = [spaces.flatdim(space), 5, 3]
    layers = split_layers(initial_parameters(sizes, 0), sizes)
    return Policy(layout, Perceptron(Features.unscaled(layout), layers, "relu"), 0, stochastic=True)


def mixed(categories):
    return spaces.Tuple(
        [
            spaces.Discrete(categories, start=-2),
            spaces.Box(-9, 9, (2,)),
            spaces.MultiDiscrete([3, categories]),
        ]
    )


@pytest.mark.parametrize("space", [mixed(4), mixed(400), spaces.Discrete(400, start=7)], ids=str)
def test_a_perceptron_sees_gymnasiums_one_hot_vector_however_wide(space):
    policy = perceptron(space)
    (w1, b1), (w2, b2) = policy.scorer.layers
    space.seed(0)
    for observation in [space.sample() for _ in range(20)]:
        logits = w2 @ np.maximum(w1 @ spaces.flatten(space, observation) + b1, 0) + b2
        assert policy.scores(observation) == pytest.approx(logits, abs=1e-6)
        assert policy.probabilities(observation) == pytest.approx(np.exp(logits) / np.exp(logits).sum())


@pytest.mark.parametrize("categories", [4, 400])
def test_a_perceptron_refuses_what_is_outside_its_space(categories):
    policy = perceptron(mixed(categories))
    for first, real in [(-3, 0), (categories - 2, 0), (0.5, 0), (0, np.nan), (0, np.inf)]:
        with pytest.raises(fedrl.InputError, match="observation"):
            policy.act((first, [real, 0], [0, 0]))


def test_a_policy_honours_masks_and_refuses_foreign_observations(tmp_path):
    run = fedrl.train(bandit_job(tmp_path, [(3, -np.inf, 2)], gamma=0.5, rounds=20), tmp_path / "run")
    policy = fedrl.load_policy(run.directory)
    assert (policy.act(np.int64(0)), policy.act(0, mask=[0, 1, 1])) == (0, 2)
    assert policy.probabilities(0, mask=[0, 1, 1]).tolist() == [0, 0, 1]
    for observation, mask in [(-1, None), (0.5, None), ([0, 0], None), (0, [1, 1]), (0, [0, 1, 0])]:
        with pytest.raises(fedrl.InputError):
            policy.act(observation, mask)


def test_loading_a_policy_imports_nothing_heavy(tmp_path):
    run = fedrl.train(random_job(rounds=1), tmp_path / "run").directory
    save_policies(mlp := tmp_path / "mlp.safetensors", perceptron(spaces.Discrete(2)), {})
    script = (
        "import fedrl, sys; [fedrl.load_policy(path).act(0) for path in sys.argv[1:]];"
        "print({'ray', 'torch', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, run, mlp], text=True) == "set()\n"
