"""fedrl/CartPole-v0, against Gymnasium's CartPole-v1."""

import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs.cartpole import CartPoleEnv


def fall(env):
    """The observations and rewards of pushing right until the episode terminates."""
    env.reset(seed=0)
    steps = [env.step(1)]
    while not steps[-1][2]:
        steps.append(env.step(1))
    return np.array([step[0] for step in steps]), np.array([step[1] for step in steps])


def test_the_defaults_are_cartpole_v1():
    ours, theirs = gym.make("fedrl/CartPole-v0"), gym.make("CartPole-v1")
    np.testing.assert_equal(fall(ours), fall(theirs))
    assert ours.observation_space == theirs.observation_space
    assert (ours.spec.max_episode_steps, ours.spec.reward_threshold) == (500, 475)


def test_the_pole_length_reaches_all_of_the_physics():
    theirs = gym.make("CartPole-v1").unwrapped
    theirs.length, theirs.polemass_length = 2.0, 0.2
    np.testing.assert_equal(fall(CartPoleEnv(pole_length=2)), fall(theirs))
    assert len(fall(theirs)[1]) > len(fall(CartPoleEnv())[1])


@pytest.mark.parametrize(
    ("arguments", "target", "cost"),
    [
        ({}, 0, 0),
        ({"target_x": -1}, -1, 0.2),
        ({"target_x": 0}, 0, 0.2),
        ({"target_x": 2, "distance_cost": 3}, 2, 3),
        ({"distance_cost": 3}, 0, 3),
    ],
)
def test_distance_costs_until_the_fall_pays_its_own_reward(arguments, target, cost):
    observations, rewards = fall(CartPoleEnv(fall_reward=-7, **arguments))
    np.testing.assert_array_equal(observations, fall(CartPoleEnv())[0])
    np.testing.assert_allclose(rewards, [*(1 - cost * np.abs(observations[:-1, 0] - target)), -7], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"), [("pole_length", 0), ("target_x", 3), ("distance_cost", -1), ("fall_reward", "low")]
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        CartPoleEnv(**{name: value})
