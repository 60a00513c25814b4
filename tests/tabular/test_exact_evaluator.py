from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from support.mdps import model

from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl.tabular.penalties import safe_actions
from fedrl.tabular.planning import optimal_values
from fedrl_envs import model_of


def summary(mdp, chances):
    """Of the policy that acts by these chances in every state, at gamma 0.5."""
    exact_evaluator, policy = ExactEvaluator(mdp, 0.5), np.tile(chances, (mdp.states, 1))
    return exact_evaluator.summary(exact_evaluator.value(policy), policy)


def fined(penalty):
    """One state. The first two actions are worth 8 and 0, and a coin between them 4."""
    return model(np.ones((4, 1)), [[4, 0, penalty, penalty]])


def beside_a_pit(penalty, initial):
    """As `fined`, but the last two actions lead to a state that pays the penalty for ever."""
    return model(np.eye(2), [[4, 0, 4, 4], [penalty] * 4], [[0, 0, 1, 1], [1] * 4], initial=np.array(initial))


@pytest.mark.parametrize(
    "mdp",
    [
        fined(-100),
        fined(-1e9),
        fined(-1e90),
        beside_a_pit(-1e9, [1.0, 0]),
        beside_a_pit(-1e30, [1.0, 0]),
        beside_a_pit(-1e6, [0.5, 0.5]),
    ],
)
def test_a_penalty_does_not_flatter_the_gap_closed(mdp):
    assert summary(mdp, [1.0, 0, 0, 0])["gap_closed"] == pytest.approx(1)
    assert summary(mdp, [0.75, 0.25, 0, 0])["gap_closed"] == pytest.approx(0.5)
    assert summary(mdp, [0.9, 0, 0.1, 0])["gap_closed"] < 0


def test_nor_does_a_baseline_that_pays_it():
    scores = summary(replace(fined(-1e9), baseline=np.array([2])), [0.75, 0.25, 0, 0])
    assert (scores["baseline_value"], scores["baseline_gap_closed"]) == pytest.approx((-2e9, 0.5))


def test_an_ordinary_cost_counts_in_the_start():
    scores = summary(fined(-6), [0.75, 0.25, 0, 0])
    assert (scores["uniform_value"], scores["gap_closed"]) == pytest.approx((-4, 10 / 12))


@pytest.mark.parametrize(
    ("env", "args"),
    [
        ("FrozenLake-v1", {}),
        ("fedrl/GridWorld-v0", {}),
        ("fedrl/Scheduling-v0", {}),
        *(
            ("fedrl/RandomMDP-v0", {"reward_scale": -1, "reward_heterogeneity": 0, "model_seed": seed})
            for seed in range(5)
        ),
    ],
)
def test_an_ordinary_model_has_no_penalty(env, args):
    mdp = model_of(gym.make(env, **args))
    assert safe_actions(mdp, optimal_values(mdp, 0.9), 0.9) is mdp.mask
