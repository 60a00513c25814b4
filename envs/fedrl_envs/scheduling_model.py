"""The exact model of a scheduling cell.

The next state depends only on each user's buffer and battery after sending and ageing, and users then move
independently. So the distinct rows are the Kronecker product of one small matrix for each user.
"""

import math
from dataclasses import replace
from functools import lru_cache, partial, reduce
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, kron

from fedrl_envs.mdp import MDP, ModelTooLargeError
from fedrl_envs.scheduling_cell import LEVELS, Cell, valid_actions

MAX_PAIRS = 20_000_000
"""The most states x actions in a model. Its rows never hold more entries than it has pairs."""


@lru_cache(maxsize=2)
def scheduling_model(cell: Cell, loss_weights: tuple[float, ...], energy_cost: float) -> MDP:
    """The model of `cell`, with the myopic rule as its baseline. Raises ModelTooLargeError past MAX_PAIRS."""
    states, actions = math.prod(cell.shape), 2**cell.users
    if states * actions > MAX_PAIRS:
        raise ModelTooLargeError(
            f"this cell has {states:,} states and {actions:,} actions, "
            f"and an exact model is limited to {MAX_PAIRS:,} state-action pairs"
        )
    dynamics, sends = _dynamics(cell), _sends(cell.users)
    age, _, _ = _parts(cell)
    # A packet that is kept either expires, or fills the buffer against the next arrival.
    loss_if_kept = np.where(age == cell.max_delay, 1.0, (age > 0) * cell.p_data)
    rewards = -(loss_if_kept * loss_weights) @ (1.0 - sends)
    rewards -= energy_cost * sends.sum(axis=0)
    rewards[~dynamics.mask] = 0.0
    return replace(dynamics, rewards=rewards)


@lru_cache(maxsize=2)
def _dynamics(cell: Cell) -> MDP:
    """The model with no rewards. Cached, so that cells which differ only in rewards hold the same arrays."""
    age, charge, level = _parts(cell)
    limits = np.array(cell.group_limits, dtype=np.int8)[np.arange(cell.users), level]
    mask = valid_actions(limits * ((age > 0) & (charge > 0)))

    # A user's row is (the age of the packet that it keeps, or 0; its charge), counted row-major.
    if_idle = age % np.array(cell.max_delay, dtype=np.int32) * (cell.battery + 1) + charge
    if_sending = np.maximum(charge - 1, 0)
    row_of = np.zeros(mask.shape, dtype=np.int32)
    for user, sends in enumerate(_sends(cell.users)):
        row_of *= cell.max_delay[user] * (cell.battery + 1)
        row_of += np.where(sends, if_sending[:, user, None], if_idle[:, user, None])

    return MDP(
        rows=_rows(cell),
        row_of=row_of,
        rewards=np.broadcast_to(0.0, mask.shape),
        mask=mask,
        initial=np.full(len(mask), 1 / len(mask)),
        baseline=_myopic(mask, cell.users),
    )


def _rows(cell: Cell) -> csr_array:
    factors = {}
    for user, (buffer, battery, level) in enumerate(cell.slots):
        factors[buffer] = _step_up(cell.p_data[user], 1.0, cell.max_delay[user])[:-1]
        factors[battery] = _step_up(cell.p_energy[user], cell.p_energy[user], cell.battery)
        factors[level] = csr_array(np.full((1, LEVELS), 1 / LEVELS))
    rows = csr_array(reduce(partial(kron, format="csr"), (factors[slot] for slot in sorted(factors))))
    rows.eliminate_zeros()
    rows.indices = rows.indices.astype(np.int32, copy=False)
    rows.indptr = rows.indptr.astype(np.int32, copy=False)
    return rows


def _step_up(from_zero: float, otherwise: float, top: int) -> csr_array:
    """The chain on 0 to `top` that rises by one with these chances, or else stays."""
    rises = np.append(from_zero, np.full(top - 1, otherwise))
    return diags_array([np.append(1 - rises, 1), rises], offsets=(0, 1), format="csr")


def _myopic(mask: NDArray[np.bool_], users: int) -> NDArray[np.int32]:
    """The largest valid group in each state. Among equals, the one with the lower-numbered users."""
    bits = [1 << user for user in range(users)]
    groups = [sum(group) for size in range(users, -1, -1) for group in combinations(bits, size)]
    return np.asarray(np.take(groups, mask[:, groups].argmax(axis=1)), dtype=np.int32)


def _parts(cell: Cell) -> NDArray[np.int32]:
    """(3, S, users): each user's buffer, battery and level in each state."""
    observations: NDArray[np.int32] = np.indices(cell.shape, dtype=np.int32).reshape(len(cell.shape), -1)
    return np.moveaxis(observations.take(cell.slots, axis=0), 0, -1)


def _sends(users: int) -> NDArray[np.bool_]:
    """(users, A): whether each action has each user send."""
    return (np.arange(2**users) >> np.arange(users)[:, None] & 1).astype(np.bool_)
