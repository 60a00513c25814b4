from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from gymnasium.spaces import Discrete, MultiDiscrete
from scipy.sparse import csr_array

from fedrl_envs import MDP, model_of
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.gridworld import GridWorldEnv
from fedrl_envs.models import NoModelError, require_model
from fedrl_envs.random_mdp import RandomMDPEnv
from fedrl_envs.scheduling import SchedulingEnv

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))
MODEL = MDP(
    rows=csr_array([[0.25, 0.5], [0, 1]]),
    row_of=np.array([[0, 1], [1, 0]]),
    rewards=np.array([[1, 2], [3, 99]]),
    mask=np.array([[True, True], [True, False]]),
    initial=np.array([1.0, 0]),
)


class OwnEnv(gym.Env):
    observation_space = action_space = Discrete(2)

    def __init__(self, **attributes):
        vars(self).update(attributes)


def optimal_value(model, gamma):
    values = np.zeros(model.states)
    for _ in range(1000):
        values = (model.rewards + gamma * (model.rows @ values)[model.row_of]).max(axis=1)
    return model.initial @ values


def test_frozen_lake_adds_repeated_successors():
    assert optimal_value(model_of(gym.make("FrozenLake-v1")), 0.99) == pytest.approx(0.542025932, abs=1e-9)


def test_cliff_walking_ends_after_its_thirteen_steps():
    assert optimal_value(model_of(gym.make("CliffWalking-v1")), 0.9) == pytest.approx(-(1 - 0.9**13) / 0.1)


def test_taxi_steps_as_its_model_says():
    env = gym.make(TAXI)
    model = model_of(env)
    state, info = env.reset(seed=0)
    assert model.initial[state] == pytest.approx(1 / 300)
    env.action_space.seed(0)
    for _ in range(100):
        assert (model.mask[state] == info["action_mask"]).all()
        action = env.action_space.sample(info["action_mask"])
        successor, reward, *_, info = env.step(action)
        assert (model.rows[model.row_of[state, action], successor], model.rewards[state, action]) == (
            1,
            reward,
        )
        state = successor


def test_a_table_follows_the_start_of_its_spaces():
    table = {
        5: {-1: [(0.25, 6, 4, False), (0.25, 6, 0, False), (0.5, 5, 2, True)], 0: [(1, 5, 7, False)]},
        6: {0: [(1, 5, 3, False)]},
    }
    spaces = {"observation_space": Discrete(2, start=5), "action_space": Discrete(2, start=-1)}
    model = model_of(OwnEnv(P=table, initial_state_distrib=[0, 1], **spaces))
    assert model.mask.tolist() == [[True, True], [False, True]]
    assert model.rewards.tolist() == [[2, 7], [0, 3]]
    assert model.rows.toarray()[model.row_of[model.mask]].tolist() == [[0, 0.5], [1, 0], [1, 0]]


class GenerousLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


class DoubledTimeLimit(gym.wrappers.TimeLimit):
    def step(self, action):
        return super().step(2 * action)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make(TAXI, fickle_passenger=True),
        GenerousLake,
        lambda: OwnEnv(model="a physics model"),
        lambda: OwnEnv(P=[[0.5, 0.5], [1, 0]], initial_state_distrib=[1, 0]),
        lambda: gym.wrappers.TimeLimit(gym.wrappers.ClipReward(gym.make("fedrl/GridWorld-v0"), 0, 1), 5),
        lambda: gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")),
        lambda: DoubledTimeLimit(gym.make("FrozenLake-v1"), 5),
    ],
)
def test_no_model_where_it_might_not_describe_the_env(make):
    assert model_of(make()) is None


def overriding(base, name):
    def passed_on(self, *args, **kwargs):
        return getattr(base, name)(self, *args, **kwargs)

    return type("Changed", (base,), {name: passed_on})


def patched(env, name, value):
    setattr(env, name, value)
    return env


class Taxed(GridWorldEnv):
    def _reward(self, state, action, successor):
        return super()._reward(state, action, successor) - (state == 30 and action == 2)


def repriced(env):
    return patched(env, "model", replace(env.model, rewards=-env.model.rewards))


@pytest.mark.parametrize(
    ("make", "why"),
    [
        *(
            (overriding(base, name), f"Changed overrides {name}, so the model of {base.__name__}")
            for base in (GridWorldEnv, RandomMDPEnv, SchedulingEnv, FrozenLakeEnv, TaxiEnv)
            for name in ("step", "reset")
        ),
        (lambda: overriding(FiniteEnv, "step")(MODEL), "overrides step"),
        (type("Grandchild", (overriding(RandomMDPEnv, "step"),), {}), "Grandchild overrides step"),
        (overriding(RandomMDPEnv, "_sample_successor"), "overrides _sample_successor"),
        (overriding(SchedulingEnv, "_mask"), "overrides _mask"),
        (lambda: patched(FrozenLakeEnv(), "step", print), "step was replaced"),
        (lambda: patched(OwnEnv(model=MODEL), "reset", print), "reset was replaced"),
        (lambda: patched(gym.make("fedrl/GridWorld-v0"), "step", print), "instance of TimeLimit"),
        (lambda: patched(RandomMDPEnv(), "_reward", lambda *_: 1.0), "pay other rewards"),
        (Taxed, "pay other rewards"),
        (lambda: repriced(GridWorldEnv()), "pay other rewards"),
        (lambda: gym.wrappers.ClipReward(GridWorldEnv(), 0, 1), "the wrapper ClipReward"),
    ],
)
def test_changed_rules_leave_no_model_and_say_why(make, why):
    assert model_of(make()) is None
    with pytest.raises(NoModelError, match=why):
        require_model(make())


@pytest.mark.parametrize("base", [GridWorldEnv, RandomMDPEnv, SchedulingEnv, FrozenLakeEnv, TaxiEnv])
@pytest.mark.parametrize("name", ["__init__", "render", "close", "_reward"])
def test_a_subclass_with_the_same_rules_keeps_its_model(base, name):
    ours, theirs = model_of(overriding(base, name)()), model_of(base())
    assert ours.same_dynamics(theirs)
    np.testing.assert_array_equal(ours.rewards, theirs.rewards)


def test_a_model_follows_the_changes_that_steps_follow():
    assert model_of(repriced(RandomMDPEnv())).rewards.max() < 0
    cell = SchedulingEnv()
    before = model_of(cell).rewards
    np.testing.assert_allclose(model_of(patched(cell, "loss_weights", [3, 3])).rewards, 3 * before)


def test_a_users_model_gets_the_documented_types():
    env = OwnEnv(model=MODEL, observation_space=MultiDiscrete([1, 2]))
    model = model_of(gym.wrappers.RecordEpisodeStatistics(env))
    assert (model.row_of.dtype, model.rewards.dtype) == (np.int32, np.float64)
    assert model.rewards.tolist() == [[1, 2], [3, 0]]
    assert model.same_dynamics(MODEL)


def test_a_users_model_keeps_its_labels_and_baseline():
    given = replace(MODEL, baseline=[1, 0], state_labels=["up", "down"], action_labels=np.array(["b", "a"]))
    model = model_of(OwnEnv(model=given))
    assert (model.state_labels, model.action_labels) == (("up", "down"), ("b", "a"))
    assert (model.baseline.tolist(), model.baseline.dtype) == ([1, 0], np.int32)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"model": replace(MODEL, rows=2 * MODEL.rows)}, "state 0, action 0: .* sum to 1.5"),
        ({"model": replace(MODEL, rows=-MODEL.rows)}, "rows must hold probabilities"),
        ({"model": replace(MODEL, rows=csr_array(np.eye(3)))}, r"rows has shape \(3, 3\)"),
        ({"model": replace(MODEL, row_of=MODEL.row_of + 1)}, "state 0, action 1: row_of is 2"),
        ({"model": replace(MODEL, row_of=MODEL.row_of / 2)}, "row_of must hold integers"),
        ({"model": replace(MODEL, rewards=MODEL.rewards * np.nan)}, "the reward is nan"),
        ({"model": replace(MODEL, initial=np.ones(2))}, "initial sums to 2"),
        ({"model": replace(MODEL, baseline=[0, 1])}, "state 1: baseline takes action 1, which is not valid"),
        ({"model": replace(MODEL, baseline=[-1, 0])}, "state 0: baseline takes action -1"),
        ({"model": replace(MODEL, baseline=[0.5, 0])}, "baseline must hold integers"),
        ({"model": replace(MODEL, state_labels=["a"])}, "state_labels must be a sequence of 2 strings"),
        ({"model": replace(MODEL, state_labels="ab")}, "state_labels must be a sequence of 2 strings"),
        ({"model": replace(MODEL, state_labels=[1, 2])}, "state_labels must be a sequence of 2 strings"),
        ({"model": replace(MODEL, action_labels=["a", "a"])}, "action_labels has 'a' 2 times"),
        ({"model": MODEL, "action_space": Discrete(3)}, "it has 2 actions"),
        ({"P": [[[(1, 2, 0, False)]]], "initial_state_distrib": [1, 0]}, "next state 2 is not one of 0 to 1"),
        ({"P": [[[(0.5, 1, 0, False)]]], "initial_state_distrib": [1, 0]}, "sum to 0.5"),
    ],
)
def test_a_malformed_model_is_refused(attributes, cause):
    with pytest.raises(ValueError, match=f"the model of OwnEnv: .*{cause}"):
        model_of(OwnEnv(**attributes))


def test_what_a_row_lacks_ends_the_episode():
    env = FiniteEnv(MODEL)
    env.reset(seed=0)
    endings = []
    for _ in range(2000):
        env.reset()
        endings.append(env.step(0)[2])
    assert np.mean(endings) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"rewards": -MODEL.rewards}, True),
        ({"rows": MODEL.rows[[1, 0, 1]], "row_of": np.array([[1, 0], [2, 1]])}, True),
        ({"row_of": np.array([[0, 1], [1, 1]])}, True),
        ({"row_of": np.array([[0, 1], [0, 0]])}, False),
        ({"rows": MODEL.rows * (1 - 1e-6)}, False),
        ({"mask": np.ones((2, 2), dtype=bool)}, False),
        ({"mask": np.ones((3, 2), dtype=bool), "initial": np.ones(3) / 3}, False),
        ({"initial": np.array([0.5, 0.5])}, False),
    ],
)
def test_same_dynamics_compares_meaning(changes, same):
    other = replace(MODEL, **changes)
    assert MODEL.same_dynamics(other) is other.same_dynamics(MODEL) is same


@pytest.mark.parametrize("seed", range(10))
def test_the_digest_ignores_the_tenth_decimal_and_sees_one_moved_probability(seed):
    model = model_of(gym.make("fedrl/RandomMDP-v0", states=50, model_seed=seed))
    rounded, moved = model.rows.copy(), model.rows.copy()
    rounded.data = rounded.data.round(10)
    moved.data[5 * seed : 5 * seed + 2] += 1e-4, -1e-4
    assert len(model.dynamics_digest) == 8
    assert replace(model, rows=rounded).dynamics_digest == model.dynamics_digest
    assert replace(model, rows=moved).dynamics_digest != model.dynamics_digest


def test_tasks_that_share_arrays_share_one_digest():
    first, *others = (model_of(gym.make("fedrl/GridWorld-v0", task=task)) for task in range(3))
    assert all(first.dynamics_digest is other.dynamics_digest for other in others)


def test_a_model_carries_the_tightest_time_limit():
    assert model_of(gym.make("FrozenLake-v1")).time_limit == 100
    assert (
        model_of(gym.wrappers.TimeLimit(gym.make("fedrl/GridWorld-v0", max_episode_steps=7), 9)).time_limit
        == 7
    )
    assert model_of(gym.wrappers.TimeLimit(FiniteEnv(MODEL), 3)).time_limit == 3
    assert model_of(FiniteEnv(MODEL)).time_limit is None
