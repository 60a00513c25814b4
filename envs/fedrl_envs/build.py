"""Constructors of an MDP from the forms in which people write one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from fedrl_envs.mdp import MDP
from fedrl_envs.validation import action_mask, refuse, shaped, sums_to_one, validated

Outcome = tuple[int, int, float, int, float, bool]
"""State, action, probability, next state, reward, and whether the episode ends."""


def from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    initial: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> MDP:
    """The model of dense `transitions` (S, A, S) and `rewards` (S, A) or (S, A, S).

    `initial` (S,) is uniform by default. A pair is invalid, and its entries are ignored, where `mask` (S, A)
    is false or its expected reward is -inf. The rows of the others must sum to 1, up to rounding.
    """
    given = shaped("transitions", transitions)
    if given.ndim != 3 or given.shape[0] != given.shape[2] or given.size == 0:
        raise ValueError(f"transitions has shape {given.shape}, but must be (states, actions, states)")
    states, actions, _ = given.shape
    paid = shaped("rewards", rewards, (states, actions), given.shape)

    valid = ~_forbidden(given, paid)
    if mask is not None:
        valid &= action_mask(mask, valid.shape)
    probabilities = np.where(valid[..., None], given, np.float64(0))
    refuse(~(probabilities >= 0), probabilities, "transitions must hold probabilities, not {}")
    probabilities /= _totals(probabilities.sum(axis=2), np.count_nonzero(given, axis=2), valid)[..., None]

    if paid.ndim == 3:
        refuse(valid[..., None] & ~(paid < np.inf), paid, "the reward is {}")
        paid = np.einsum("sat,sat->sa", probabilities, np.where(probabilities > 0, paid, 0))
    return from_rows(csr_array(probabilities.reshape(-1, states)), paid, valid, initial)


def from_outcomes(
    states: int, actions: int, outcomes: Iterable[Outcome], initial: ArrayLike | None = None
) -> MDP:
    """The model of a list of outcomes. Repeated successors add up, and a pair with no outcome is invalid."""
    table = np.array(list(outcomes), dtype=np.float64).reshape(-1, 6)
    for column, name, count in ((0, "state", states), (1, "action", actions), (3, "next state", states)):
        outside = ~np.isin(table[:, column], np.arange(count))
        if outside.any():
            raise ValueError(f"{name} {table[outside, column][0]:g} is not one of 0 to {count - 1}")
    state, action, probability, successor, reward, ends = table.T
    pair = (state * actions + action).astype(np.intp)

    def by_pair(values: ArrayLike) -> NDArray[np.float64]:
        sums = np.bincount(pair, weights=np.asarray(values), minlength=states * actions)
        return sums.astype(np.float64).reshape(states, actions)

    terms = by_pair(np.ones(len(pair)))
    valid = terms > 0
    refuse(by_pair(~(probability >= 0)) > 0, terms, "a probability is negative or NaN")
    probability /= _totals(by_pair(probability), terms, valid).ravel()[pair]
    rows = csr_array(
        (probability * (ends == 0), (pair, successor.astype(np.intp))), shape=(states * actions, states)
    )
    return from_rows(rows, by_pair(probability * reward), valid, initial)


def from_rows(
    rows: csr_array, rewards: NDArray[np.float64], mask: NDArray[np.bool_], initial: ArrayLike | None = None
) -> MDP:
    """The model whose pair (s, a) leads to row s * A + a. Identical rows are stored once."""
    states = len(mask)
    start = np.full(states, 1 / states) if initial is None else np.asarray(initial)
    one_each = np.arange(mask.size, dtype=np.int32).reshape(mask.shape)
    model = validated(MDP(rows, one_each, rewards, mask, start))

    rows = model.rows
    first_with: dict[tuple[bytes, bytes], int] = {}
    valid = np.flatnonzero(model.mask)
    spans = zip(valid.tolist(), rows.indptr[valid].tolist(), rows.indptr[valid + 1].tolist(), strict=True)
    firsts = [
        first_with.setdefault((rows.indices[begin:end].tobytes(), rows.data[begin:end].tobytes()), row)
        for row, begin, end in spans
    ]
    kept, inverse = np.unique(firsts, return_inverse=True)
    row_of = np.zeros(mask.shape, dtype=np.int32)
    row_of[model.mask] = inverse
    return replace(model, rows=rows[kept], row_of=row_of)


def _forbidden(transitions: NDArray[np.float64], rewards: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The pairs that a reward of -inf rules out. One on a transition that cannot happen does not count."""
    marked = np.isneginf(rewards)
    if rewards.ndim == 2:
        return marked
    return np.asarray((marked & (transitions > 0)).any(axis=2) | marked.all(axis=2))


def _totals(totals: NDArray[np.float64], terms: ArrayLike, valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    """What to divide each pair's probabilities by. Only rounding may keep a valid pair's from being 1."""
    hint = "mask the action if it is invalid, or lead it back to the state if that is absorbing"
    refuse(valid & (totals == 0), totals, f"the probabilities sum to 0, not 1; {hint}")
    refuse(valid & ~sums_to_one(totals, terms), totals, "the probabilities sum to {:.6g}, not 1")
    return np.where(valid, totals, 1.0)
