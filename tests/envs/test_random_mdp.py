import gymnasium as gym
import numpy as np
import pytest

from fedrl_envs import model_of
from fedrl_envs.validation import validated


def model(**arguments):
    return model_of(gym.make("fedrl/RandomMDP-v0", **arguments))


@pytest.mark.parametrize(("states", "branching"), [(1, 1), (10, 1), (10, 3), (10, 10), (1e5, 2)])
def test_each_pair_has_branching_distinct_successors(states, branching):
    rows = validated(model(states=states, branching=branching)).rows
    assert rows.shape == (4 * states, states)
    assert (np.diff(rows.indptr) == branching).all()
    np.testing.assert_allclose(rows.sum(axis=1), 1)


def test_no_state_is_a_favoured_successor():
    counts = np.bincount(model(states=10, actions=500).rows.indices)
    np.testing.assert_allclose(counts / 5000, 0.5, atol=0.04)


def test_tasks_share_their_dynamics_arrays():
    first, other = model(), model(task=10**30)
    assert (first.states, first.actions) == (10, 4)
    assert first.rows is other.rows
    assert not np.allclose(first.rewards, other.rewards)
    assert not first.same_dynamics(model(model_seed=1))


def test_heterogeneity_mixes_a_shared_and_an_own_part():
    def at(h, task):
        mixed = model(reward_heterogeneity=h, dynamics_heterogeneity=h, task=task)
        assert mixed.rows.indices.dtype == np.int32
        return np.column_stack([mixed.rows.toarray(), mixed.rewards.ravel()])

    np.testing.assert_array_equal(at(0, task=0), at(0, task=1))
    np.testing.assert_allclose(at(0.25, task=1), 0.75 * at(0, task=1) + 0.25 * at(1, task=1))
    assert not np.allclose(at(1, task=0)[:, :-1], at(1, task=1)[:, :-1])
    assert not np.allclose(at(1, task=0), at(0, task=0))


def test_reward_scale_only_scales():
    assert model(reward_scale=1000).same_dynamics(model())
    np.testing.assert_array_equal(model(reward_scale=1000).rewards, 1000 * model().rewards)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("states", 0),
        ("states", 2.5),
        ("states", 10**9),
        ("actions", True),
        ("branching", 11),
        ("reward_heterogeneity", 1.5),
        ("dynamics_heterogeneity", "high"),
        ("reward_scale", float("nan")),
        ("model_seed", None),
        ("task", -1),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        model(**{name: value})
