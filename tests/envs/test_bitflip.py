"""fedrl/BitFlip-v0."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs.bitflip import REWARDS

ACHIEVED = np.array([[1, 0, 1], [1, 0, 1], [1, 0, 1]], dtype=np.int8)
DESIRED = np.array([[1, 0, 1], [1, 1, 0], [1, 1, 0]], dtype=np.int8)
ACTIONS = np.array([1, 0, 2])


def make(**arguments):
    return gym.make("fedrl/BitFlip-v0", **arguments).unwrapped


@pytest.mark.parametrize("bits", [1, 2, 50])
def test_flipping_the_wrong_bits_reaches_the_goal(bits):
    env = make(bits=bits, success_reward=3, fail_reward=-2)
    for seed in range(10):
        start, _ = env.reset(seed=seed)
        steps = [env.step(bit) for bit in np.flatnonzero(start["observation"] != start["desired_goal"])]
        outcomes = [(*step[1:4], step[4]["is_success"]) for step in steps]
        assert outcomes == [(-2, False, False, False)] * (len(steps) - 1) + [(3, True, False, True)]
        assert {tuple(part) for part in steps[-1][0].values()} == {tuple(start["desired_goal"])}


def test_as_many_steps_as_bits_truncate():
    env = make(bits=20)
    for seed in range(2):
        env.reset(seed=seed)
        assert [env.step(0)[2:4] for _ in range(20)] == [(False, False)] * 19 + [(False, True)]


def test_start_and_goal_are_uniform_over_different_pairs():
    env = make(bits=2)
    env.reset(seed=0)
    starts = [env.reset()[0] for _ in range(2400)]
    counts = Counter((tuple(start["observation"]), tuple(start["desired_goal"])) for start in starts)
    assert len(counts) == 12
    assert all(state != goal and abs(count - 200) < 60 for (state, goal), count in counts.items())


@pytest.mark.parametrize(
    ("reward", "expected"),
    [("binary", [0, -1, -1]), ("euclidean", [0, -np.sqrt(2), -np.sqrt(2)]), ("stepwise", [0, 0, -1])],
)
def test_rewards_of_other_goals_worked_by_hand(reward, expected):
    compute, infos = make(bits=3, reward=reward).compute_reward, [{"action": action} for action in ACTIONS]
    for info in ({"action": ACTIONS}, infos, np.array(infos)):
        assert compute(ACHIEVED, DESIRED, info).tolist() == expected
    assert compute(ACHIEVED[0], DESIRED.astype(np.float32), infos).tolist() == expected
    assert compute(ACHIEVED[None], DESIRED[None], {"action": ACTIONS[None]}).tolist() == [expected]
    singles = [compute(*single) for single in zip(ACHIEVED, DESIRED, infos, strict=True)]
    assert np.array(singles).tolist() == expected


def test_only_the_goal_terminates_and_no_goal_truncates():
    env = make(bits=3)
    assert env.compute_terminated(ACHIEVED, DESIRED, None).tolist() == [True, False, False]
    assert env.compute_truncated(ACHIEVED, DESIRED, None).tolist() == [False] * 3
    assert env.compute_truncated(ACHIEVED[0], DESIRED[0], {}).tolist() is False


@pytest.mark.parametrize("reward", REWARDS)
def test_steps_agree_with_the_goal_rules(reward):
    env = make(bits=4, reward=reward)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=300):
        observation, paid, terminated, truncated, info = env.step(action)
        goals = observation["achieved_goal"], observation["desired_goal"], info
        assert (paid, terminated) == (env.compute_reward(*goals), env.compute_terminated(*goals))
        if terminated or truncated:
            env.reset()


@pytest.mark.parametrize("info", [None, {}, [{}] * 3])
def test_stepwise_says_that_it_needs_the_action(info):
    with pytest.raises(ValueError, match=r"info\['action'\]"):
        make(bits=3, reward="stepwise").compute_reward(ACHIEVED, DESIRED, info)


def test_a_hidden_goal_leaves_the_state_alone():
    hidden, shown = make(show_goal=False), make()
    np.testing.assert_array_equal(hidden.reset(seed=0)[0], shown.reset(seed=0)[0]["observation"])
    assert hidden.step(3)[1:] == shown.step(3)[1:]
    assert not hasattr(hidden, "compute_reward")


@pytest.mark.parametrize(("name", "value"), [("bits", 0), ("reward", "dense"), ("show_goal", "no")])
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make(**{name: value})
