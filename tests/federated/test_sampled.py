"""The sampled gradient against the exact one."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from fedrl.algorithms.federated.exact import exact_gradient
from fedrl.algorithms.federated.sampled import sampled_gradient
from fedrl.tabular.sampling import END, sampler
from fedrl_envs.build import from_outcomes
from fedrl_envs.models import model_of


def samples(mdp, logits, gamma, count, entropy=0.0, horizon=60, rollouts=20, agent=0):
    arguments = logits, mdp.rewards, *sampler(mdp), gamma, entropy, horizon, rollouts, True
    return np.array([sampled_gradient(*arguments, (0, agent, round_, 0))[0] for round_ in range(count)])


def awkward_model():
    """With invalid actions, a terminal state, steps that end the episode and an uneven start."""
    rng = np.random.default_rng(1)
    outcomes = [
        (state, action, chance, successor, rng.normal() + 2, rng.random() < 0.15)
        for state in range(4)
        for action in range(3)
        if (state, action) not in {(0, 2), (1, 0), (2, 1)}
        for successor, chance in enumerate(rng.dirichlet(np.ones(5)))
    ]
    return from_outcomes(5, 3, outcomes, [0.5, 0.3, 0.1, 0.0, 0.1])


def standard_errors(draws, expected):
    return np.abs(draws.mean(axis=0) - expected) / (draws.std(axis=0) / np.sqrt(len(draws)) + 1e-12)


@pytest.mark.parametrize(("entropy", "rollouts"), [(0.0, 20), (0.4, 20), (0.0, 1), (0.0, 3)])
def test_the_sampled_mean_is_the_exact_gradient(entropy, rollouts):
    mdp = awkward_model()
    logits = np.random.default_rng(2).normal(size=15)
    draws = samples(mdp, logits, 0.8, 20_000, entropy, rollouts=rollouts)
    assert standard_errors(draws, exact_gradient(mdp, logits, 0.8, entropy).ravel()).max() < 4
    assert standard_errors(draws, exact_gradient(mdp, logits, 0.7, entropy).ravel()).max() > 8
    assert not draws[:, ~mdp.mask.ravel()].any()


def test_the_gradient_carries_the_discount():
    steps = [(0, 0, 1, 1, 0, False), (0, 1, 1, 1, 0, False), (1, 0, 1, 1, 1, True), (1, 1, 1, 1, 0, True)]
    draws = samples(from_outcomes(2, 2, steps, [1, 0]), np.zeros(4), 0.5, 20_000)
    assert draws.mean(axis=0) == pytest.approx([0, 0, 0.125, -0.125], abs=1e-3)


def test_the_baseline_absorbs_a_constant_in_the_rewards():
    mdp = model_of(gym.make("fedrl/RandomMDP-v0"))
    shifted = replace(mdp, rewards=mdp.rewards + 100)
    assert samples(shifted, np.zeros(40), 0.9, 5) == pytest.approx(
        samples(mdp, np.zeros(40), 0.9, 5), abs=1e-9
    )


def test_the_variance_of_the_mean_falls_as_one_over_the_agents():
    mdp = model_of(gym.make("fedrl/RandomMDP-v0"))
    draws = np.array([samples(mdp, np.zeros(40), 0.9, 500, agent=agent) for agent in range(16)])
    assert draws[0].var(axis=0).sum() / draws.mean(axis=0).var(axis=0).sum() == pytest.approx(16, rel=0.1)


def test_seed_agent_round_and_step_each_change_the_draws():
    mdp = awkward_model()
    keys = [(0, 0, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 0, 0, 0)]
    draws = [
        sampled_gradient(np.zeros(15), mdp.rewards, *sampler(mdp), 0.9, 0.0, 20, 8, True, key)[0].tobytes()
        for key in keys
    ]
    assert len(set(draws)) == 5
    assert draws[0] == draws[-1]


def test_huge_logits_give_a_finite_gradient():
    logits = np.resize([1000.0, -1000.0], 15)
    assert np.isfinite(samples(awkward_model(), logits, 0.9, 10, entropy=0.1)).all()


def test_the_alias_tables_hold_the_models_probabilities():
    mdp = awkward_model()
    tables = sampler(mdp)
    for row, expected in enumerate([*mdp.rows.toarray(), mdp.initial]):
        cells = tables.cells[tables.offsets[row] : tables.offsets[row + 1]]
        chances = np.zeros(6)
        np.add.at(chances, cells[:, 1], cells[:, 0] / 2**31 / len(cells))
        np.add.at(chances, cells[:, 2], (1 - cells[:, 0] / 2**31) / len(cells))
        assert chances[:4] == pytest.approx(expected[:4], abs=1e-8)
        assert chances[END] == pytest.approx(1 - expected[:4].sum(), abs=1e-8)  # state 4 is terminal


def test_the_truncation_bias_shrinks_as_gamma_to_the_horizon():
    """Action 0 leads to a state that pays 1 for ever, so a cut at K loses gamma^K / (1 - gamma)."""
    steps = [(0, 0, 1, 1, 0, False), (0, 1, 1, 2, 0, False), (1, 0, 1, 1, 1, False), (2, 0, 1, 2, 0, False)]
    mdp = from_outcomes(3, 2, steps, [1, 0, 0])
    exact = exact_gradient(mdp, np.zeros(6), 0.8)[0, 0]
    biases = [
        exact - samples(mdp, np.zeros(6), 0.8, 300, horizon=k, rollouts=400)[:, 0].mean()
        for k in (2, 6, 10, 14)
    ]
    assert biases == pytest.approx([0.25 * 0.8**k / 0.2 for k in (2, 6, 10, 14)], rel=0.02)
