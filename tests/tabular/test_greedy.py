from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.mdps import frozen, grid, model, random_model, transitions

from fedrl.tabular._bellman import Bellman, Values

GAMMA = 0.9


def settling_values(mdp):
    """Values that mostly settle, so that actions are skipped, with jumps in the offset alone."""
    rng, live = np.random.default_rng(0), mdp.mask.any(axis=1)
    offset, relative = 0.0, np.zeros(mdp.states)
    for size in [0.0, 1.0, 0.1, *[0.02] * 30, 1e-9, 1e-16, 0.0, 3.0, 1e-3]:
        relative = relative + size * rng.choice([-1.0, 1.0], mdp.states) * live
        yield Values(offset, relative)
        offset += 10 * size * rng.normal()
        yield Values(offset, relative)


def tied(mdp):
    return replace(mdp, rewards=mdp.rewards.round())


@pytest.mark.parametrize(
    "mdp",
    [
        frozen(random_model(0, 150)),
        random_model(1, 150, ragged=True),
        tied(random_model(2, 40, branching=1)),
        random_model(3, 5, actions=1),
        grid(7, 7, 0.2),
    ],
    ids=["plain", "ragged", "tied", "one action", "grid"],
)
def test_a_backup_is_the_dense_one_and_has_the_same_bits_whatever_came_before(mdp):
    bellman, dense, live = Bellman(mdp, GAMMA, 0.0), transitions(mdp), mdp.mask.any(axis=1)
    assert bellman._greedy is not None
    for values in settling_values(mdp):
        backup, fresh = bellman.backup(values), Bellman(mdp, GAMMA, 0.0).backup(values)
        assert_array_equal(backup.residual, fresh.residual)
        assert_array_equal(backup.actions, fresh.actions)

        absolute = (values.offset + values.relative) * live
        worth = np.where(mdp.mask, mdp.rewards + GAMMA * dense @ absolute, -np.inf)
        assert_allclose(backup.residual, np.where(live, worth.max(axis=1), 0.0) - absolute, atol=1e-12)
        chosen = dense[np.arange(mdp.states), backup.actions] * live[:, None]
        assert_allclose(bellman._greedy.discounted.to_scipy(mdp.states).toarray(), GAMMA * chosen, atol=1e-15)


def test_a_lead_is_used_up_by_many_small_changes():
    # Every state may go to state 0 for a reward of 1, or to state 1 for nothing. All but state 2 get 9 more.
    rewards = [[10.0, 0.0]] * 2 + [[1.0, 0.0]] + [[10.0, 0.0]] * 2
    bellman = Bellman(model(np.tile(np.eye(2, 5), (5, 1)), rewards), GAMMA, 0.0)
    for gap in np.arange(0.0, 2.0, 0.01):
        backup = bellman.backup(Values(0.0, np.array([-gap / 2, gap / 2, 0.0, 0.0, 0.0])))
        assert_array_equal(backup.actions, [0, 0, GAMMA * gap > 1.0, 0, 0])
