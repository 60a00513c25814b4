"""fedrl/Scheduling-v0: reference values, the rules of a slot, and the simulator against the model."""

import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare

from fedrl.tabular.evaluation import action_values, state_values
from fedrl.tabular.planning import optimal_values
from fedrl.tabular.policies import deterministic
from fedrl_envs import model_of
from fedrl_envs.mdp import ModelTooLargeError
from fedrl_envs.validation import validated

GAMMA = 0.99
ORTHOGONAL = {"channel": "orthogonal", "p_data": 0.5, "p_energy": 0.5}
UNEVEN = {
    "max_delay": [3, 2],
    "p_data": [0.3, 0.7],
    "p_energy": [0.6, 0.2],
    "loss_weights": [1, 4],
    "energy_cost": 0.3,
}


def make(**arguments):
    env = gym.make("fedrl/Scheduling-v0", **arguments).unwrapped
    env.reset(seed=0)
    return env


def myopic_values(model):
    return state_values(model, deterministic(model.baseline, model.mask), GAMMA)


def index(env, observation):
    return np.ravel_multi_index(tuple(np.transpose(observation)), env.observation_space.nvec)


@pytest.mark.parametrize(
    ("arguments", "states", "value"),
    [
        ({}, 324, -121.138126071),
        (ORTHOGONAL, 324, -40.380024265),
        ({"channel": "shared"}, 108, -120.425390726),
        ({"users": 3}, 5832, -183.165629825),
    ],
)
def test_optimal_values_match_an_independent_model(arguments, states, value):
    model = model_of(make(**arguments))
    assert model.states == states
    assert model.initial @ optimal_values(model, GAMMA) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("arguments", [ORTHOGONAL, {"channel": "shared"}])
def test_the_myopic_rule_is_optimal_where_users_do_not_compete(arguments):
    model = make(**arguments).model
    np.testing.assert_allclose(myopic_values(model), optimal_values(model, GAMMA), rtol=0, atol=1e-6)


def test_the_myopic_rule_serves_the_wrong_user_in_three_states():
    model = make().model
    values = optimal_values(model, GAMMA)
    myopic = model.initial @ myopic_values(model)
    assert myopic == pytest.approx(-121.50, abs=0.005)
    assert myopic / (model.initial @ values) < 1.003

    q = action_values(model, values, GAMMA)
    wrong = q[np.arange(model.states), model.baseline] < values - 1e-6
    assert model.baseline[wrong].tolist() == [0b01] * 3
    assert q[wrong].argmax(axis=1).tolist() == [0b10] * 3


@pytest.mark.parametrize(
    ("arguments", "state", "valid", "myopic"),
    [
        ({}, [1, 1, 2, 1, 1, 2], [0, 1, 2, 3], 3),
        ({}, [1, 1, 1, 1, 1, 2], [0, 1, 2], 1),
        ({}, [1, 1, 0, 1, 1, 1], [0, 2], 2),
        ({}, [0, 2, 2, 1, 0, 2], [0], 0),
        ({"users": 3}, [1, 1, 2] * 3, [0, 1, 2, 3, 4, 5, 6], 3),
        ({"users": 3}, [1, 1, 1, 1, 1, 2, 1, 1, 2], [0, 1, 2, 4, 6], 6),
        ({"users": 3, "channel": "orthogonal"}, [1, 1, 1] * 3, list(range(8)), 7),
        ({"channel": "shared"}, [1, 1, 1, 1, 0], [0, 1], 1),
        ({"channel": "shared"}, [1, 1, 1, 1, 1], [0, 2], 2),
        ({"channel": "shared"}, [1, 1, 1, 1, 2], [0, 1, 2, 3], 3),
    ],
)
def test_who_may_send(arguments, state, valid, myopic):
    env = make(**arguments)
    assert np.flatnonzero(env.model.mask[index(env, state)]).tolist() == valid
    assert env.model.baseline[index(env, state)] == myopic


@pytest.mark.parametrize(
    ("action", "buffers_and_batteries", "reward"),
    [
        (0b000, [[1, 2], [2, 1], [1, 1]], -111),  # 1 and 3 expire, and 2 turns an arrival away
        (0b001, [[1, 1], [2, 1], [1, 1]], -110.5),
        (0b011, [[1, 1], [1, 0], [1, 1]], -101),
        (0b101, [[1, 2], [2, 1], [1, 1]], -116),  # invalid, since 3 has no energy
    ],
)
def test_a_slot_worked_by_hand(action, buffers_and_batteries, reward):
    env = make(users=3, max_delay=2, p_data=1, p_energy=[0, 0, 1], loss_weights=[1, 10, 100], energy_cost=0.5)
    env.state = [2, 2, 2, 1, 1, 2, 2, 0, 2]
    observation, paid, *_ = env.step(action)
    assert (observation.reshape(3, 3)[:, :2].tolist(), paid) == (buffers_and_batteries, reward)


@pytest.mark.parametrize(
    ("arguments", "states"),
    [
        ({}, [[1, 2, 2, 1, 1, 2]]),
        (UNEVEN, [[1, 1, 2, 2, 2, 2], [3, 0, 1, 0, 1, 0]]),
        ({**UNEVEN, "channel": "shared"}, [[2, 2, 1, 1, 2]]),
        ({"users": 3, "channel": "orthogonal", "battery": 1}, [[1, 1, 1, 0, 0, 2, 1, 1, 1]]),
    ],
)
def test_sampled_steps_agree_with_the_model(arguments, states):
    env, samples = make(**arguments), 3000
    model = env.model
    for state in states:
        here = index(env, state)
        for action in np.flatnonzero(model.mask[here]):
            steps = []
            for _ in range(samples):
                env.state = list(state)
                steps.append(env.step(action))
            observations, rewards, _, _, infos = zip(*steps, strict=True)
            successors = index(env, observations)
            np.testing.assert_array_equal([info["action_mask"] for info in infos], model.mask[successors])

            chances = model.rows[[model.row_of[here, action]]].toarray()[0]
            counts = np.bincount(successors, minlength=model.states)
            assert not counts[chances == 0].any()
            expected = samples * chances[chances > 0]
            assert chisquare(counts[chances > 0], expected).pvalue > 1e-5
            spread = 4.5 * np.std(rewards) / np.sqrt(samples)
            assert np.mean(rewards) == pytest.approx(model.rewards[here, action], abs=spread + 1e-12)


def test_the_start_is_uniform():
    env = make(channel="shared")
    counts = np.bincount(index(env, [env.reset()[0] for _ in range(108 * 50)]), minlength=108)
    assert np.abs(counts - 50).max() < 4.5 * np.sqrt(50)


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [({"users": 4}, 81), ({"users": 1, "battery": 1}, 2), (UNEVEN, 54), ({"p_data": 1, "p_energy": 0}, 9)],
)
def test_the_model_is_canonical_and_has_few_rows(arguments, rows):
    model = make(**arguments).model
    canonical = validated(model)
    assert model.rows.shape[0] == rows
    np.testing.assert_allclose(model.rows.sum(axis=1), 1)
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(model.rows, name), getattr(canonical.rows, name), strict=True)
    for name in ("row_of", "rewards", "mask"):
        np.testing.assert_array_equal(getattr(model, name), getattr(canonical, name), strict=True)
        assert getattr(model, name).flags.c_contiguous


def test_cells_that_differ_in_rewards_share_their_dynamics():
    plain, weighted = make().model, make(loss_weights=[3, 1], energy_cost=0.2).model
    assert all(getattr(plain, name) is getattr(weighted, name) for name in ("rows", "row_of", "mask"))
    assert not np.array_equal(plain.rewards, weighted.rewards)


def test_a_large_cell_steps_but_has_no_model():
    env = make(users=12)
    observation, *_, info = env.step(0)
    assert (observation.shape, info["action_mask"].shape) == ((36,), (4096,))

    tracemalloc.start()
    try:
        with pytest.raises(ModelTooLargeError, match=f"{18**12:,} states .* 20,000,000"):
            model_of(env)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_a_pickle_leaves_the_model_behind():
    env = make(users=3)
    rewards, pickled = env.model.rewards, pickle.dumps(env)
    assert len(pickled) < 10_000
    np.testing.assert_array_equal(pickle.loads(pickled).model.rewards, rewards)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"users": 40}, r"2\^40 actions; users may be at most 16"),
        ({"users": 3, "channel": "shared"}, "users must be 2"),
        ({"channel": "tdma"}, "channel must be"),
        ({"p_data": [0.5]}, "one for each of 2 users"),
        ({"p_energy": [0.5, 1.5]}, r"p_energy\[1\] must be"),
        ({"max_delay": 0}, "max_delay must be"),
        ({"loss_weights": "12"}, "loss_weights must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)
