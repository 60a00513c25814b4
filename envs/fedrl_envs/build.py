"""Constructors of an MDP from the forms in which people write one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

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
    if not given.min() >= 0:  # It may yet be in an invalid pair.
        wrong = valid[..., None] & ~(given >= 0)
        refuse(wrong, given.astype(np.float64), "transitions must hold probabilities, not {}")
    rows = chosen_entries(given, valid[..., None] & (given > 0))
    terms = np.diff(rows.indptr)
    with np.errstate(all="ignore"):
        sums = given.astype(np.float64, copy=False).sum(axis=2)
    totals = _totals(sums, terms.reshape(valid.shape), valid)
    rows.data /= totals.repeat(terms)

    if paid.ndim == 3:
        refuse(valid[..., None] & ~(paid < np.inf), paid, "the reward is {}")
        probabilities = np.where(valid[..., None], given, np.float64(0))
        probabilities /= totals[..., None]
        paid = np.einsum("sat,sat->sa", probabilities, np.where(probabilities > 0, paid, 0))
    return from_rows(rows, paid, valid, initial)


def chosen_entries(dense: NDArray[Any], chosen: NDArray[np.bool_]) -> csr_array:
    """The `chosen` entries of an (S, A, S) array, as a float64 matrix with a row for each pair."""
    states, actions, _ = dense.shape
    places = np.flatnonzero(chosen)
    starts = places.searchsorted(np.arange(states * actions + 1) * states)
    places %= states
    return csr_array((dense[chosen], places, starts), shape=(states * actions, states), dtype=np.float64)


def from_outcomes(
    states: int,
    actions: int,
    outcomes: Iterable[Outcome] | NDArray[np.float64],
    initial: ArrayLike | None = None,
) -> MDP:
    """The model of a list of outcomes. Repeated successors add up, and a pair with no outcome is invalid.

    An array holds an outcome along its last axis, and is much faster for a large model.
    """
    table = np.array(outcomes if isinstance(outcomes, np.ndarray) else list(outcomes), np.float64).reshape(
        -1, 6
    )
    for column, name, count in ((0, "state", states), (1, "action", actions), (3, "next state", states)):
        index = table[:, column]
        if (outside := index != index.round().clip(0, count - 1)).any():
            raise ValueError(f"{name} {index[outside][0]:g} is not one of 0 to {count - 1}")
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

    kept, inverse = np.unique(_first_alike(model.rows, np.flatnonzero(model.mask)), return_inverse=True)
    row_of = np.zeros(mask.shape, dtype=np.int32)
    row_of[model.mask] = inverse
    return replace(model, rows=model.rows[kept], row_of=row_of)


def _first_alike(rows: csr_array, among: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each row in `among`, the first that is identical. A clash of hashes only costs room."""
    _, first, group = np.unique(_hashes(rows)[among], return_index=True, return_inverse=True)
    firsts = among[first[group]]
    repeats = np.flatnonzero(firsts != among)
    clashes = repeats[np.diff((rows[among[repeats]] != rows[firsts[repeats]]).indptr) > 0]
    firsts[clashes] = among[clashes]
    return firsts


def _hashes(rows: csr_array) -> NDArray[np.uint64]:
    """Each row's bits times a random vector, modulo 2^64."""
    bits = rows.data.view(np.uint64)
    folded = csr_array((bits ^ (bits >> 32), rows.indices, rows.indptr), shape=rows.shape)
    return np.asarray(folded @ np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64))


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
