from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.mdps import frozen, grid, model, random_model, transitions

from fedrl.algorithms.federated.exact import exact_gradient

MODELS = {
    "small": random_model(0, 10, 4),
    "small and ragged": random_model(1, 10, ragged=True),
    "large": random_model(2, 200),
    "large and ragged": random_model(3, 200, ragged=True),
    "few rows": random_model(4, 100, branching=20, rows=6, ragged=True),
    "corridor": replace(grid(1, 300, 0.2), initial=np.full(300, 1 / 300)),
}


def random_logits(mdp):
    return np.random.default_rng(0).normal(size=mdp.mask.shape)


def autograd(mdp, logits, gamma, entropy):
    logits, mask = torch.tensor(logits, requires_grad=True), torch.tensor(mdp.mask)
    log_policy = torch.log_softmax(logits.masked_fill(~mask, -1e4), dim=1)
    policy = log_policy.exp() * mask
    rewards = (policy * (torch.tensor(mdp.rewards) - entropy * log_policy)).sum(dim=1)
    chain = (policy[:, :, None] * torch.tensor(transitions(mdp))).sum(dim=1)
    values = torch.linalg.solve(torch.eye(mdp.states) - gamma * chain, rewards)
    (torch.tensor(mdp.initial) @ values).backward()
    return logits.grad.numpy()


@pytest.mark.parametrize("entropy", [0.0, 0.3])
@pytest.mark.parametrize("gamma", [0.0, 0.9, 0.999])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_autograd(name, gamma, entropy):
    mdp = MODELS[name]
    logits = random_logits(mdp)
    gradient = exact_gradient(mdp, logits, gamma, entropy)
    assert_allclose(gradient, autograd(mdp, logits, gamma, entropy), rtol=0, atol=1e-14 / (1 - gamma) ** 2)
    assert not gradient[~mdp.mask].any()


def test_a_later_state_is_discounted():
    mdp = model([[0, 1], [0, 0]], [[0, 0], [1, 0]], row_of=[0, 0, 1, 1])
    assert_allclose(exact_gradient(mdp, np.zeros((2, 2)), 0.5), [[0, 0], [0.125, -0.125]], atol=1e-16)


@pytest.mark.parametrize("entropy", [0.0, 0.3])
def test_the_mean_gradient_is_that_of_the_mean_reward(entropy):
    mdp = MODELS["small and ragged"]
    logits, rewards = random_logits(mdp), np.random.default_rng(1).normal(size=(5, 10, 3)) * mdp.mask
    gradients = [exact_gradient(replace(mdp, rewards=own), logits, 0.9, entropy) for own in rewards]
    expected = exact_gradient(replace(mdp, rewards=rewards.mean(axis=0)), logits, 0.9, entropy)
    assert_allclose(np.mean(gradients, axis=0), expected, atol=1e-14)


def test_a_saturated_policy_has_no_gradient():
    mdp = MODELS["small"]
    logits = np.tile([1000.0, -1000.0, 0.0, -1000.0], (10, 1))
    assert_allclose(exact_gradient(mdp, logits, 0.9, entropy=0.3), 0.0, atol=1e-13)


@pytest.mark.parametrize("states", [10, 200])
def test_read_only_inputs_give_the_same_bits(states):
    mdp = random_model(0, states)
    logits = random_logits(mdp)
    expected = exact_gradient(mdp, logits, 0.9)
    logits.flags.writeable = False
    assert_array_equal(exact_gradient(frozen(mdp), logits, 0.9), expected)
