"""Checks that arrays, and whole models, mean what the MDP class says they do."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from fedrl_envs.mdp import MDP

MAX_PAIRS = 10_000_000
"""The most states times actions in a model that is read from a file."""

_EXCESS = 1e-6
"""How far a computed sum of probabilities may pass 1. Single precision stays within it."""


def shaped(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> NDArray[Any]:
    """`values` as an array of real numbers that has one of `shapes`, if any are given."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if shapes and array.shape not in shapes:
        raise ValueError(f"{name} has shape {array.shape}, but must have {' or '.join(map(str, shapes))}")
    return array


def refuse(wrong: NDArray[np.bool_], values: NDArray[Any], message: str) -> None:
    """Raise `message`, formatted with the value, at the first wrong entry of an (S[, A[, S]]) array."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        axes = zip(("state", "action", "next state"), index, strict=False)
        place = ", ".join(f"{axis} {i}" for axis, i in axes)
        raise ValueError(f"{place}: {message.format(values[index])}")


def check_pairs(states: int, actions: int) -> None:
    """Refuse a model whose (S, A) tables would be too large."""
    if states * actions > MAX_PAIRS:
        raise ValueError(
            f"{states:,} states and {actions:,} actions make {states * actions:,} pairs, "
            f"and the limit is {MAX_PAIRS:,}"
        )


def sums_to_one(total: ArrayLike, terms: ArrayLike) -> NDArray[np.bool_]:
    """Whether rounding `terms` probabilities to three decimals explains `total`, up to an error of 0.02."""
    allowed = np.minimum(0.0005 * np.asarray(terms), 0.02) + _EXCESS
    return np.asarray(np.abs(np.asarray(total) - 1) <= allowed)


def action_mask(values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """`values`, which are booleans or 0 and 1, as a mask."""
    mask = shaped("mask", values, shape)
    refuse((mask != 0) & (mask != 1), mask, "mask must be true or false, not {}")
    return np.ascontiguousarray(mask, dtype=np.bool_)


def start_distribution(values: ArrayLike, states: int) -> NDArray[np.float64]:
    """`values` as a distribution over states, with rounding error divided out."""
    initial = shaped("initial", values, (states,)).astype(np.float64)
    refuse(~(initial >= 0), initial, "initial must be a probability, not {}")
    total = float(initial.sum())
    if not sums_to_one(total, np.count_nonzero(initial)):
        raise ValueError(f"initial sums to {total:.6g}, not 1")
    return initial / total


def validated(model: MDP) -> MDP:
    """`model` with the documented dtypes and zero reward on invalid pairs, or a ValueError."""
    shape = np.shape(model.mask)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"mask has shape {shape}, but must be (states, actions)")
    mask = action_mask(model.mask, shape)
    if not mask.any():
        raise ValueError("no state has a valid action")

    rows = _canonical(model.rows, shape[0])
    row_of = shaped("row_of", model.row_of, shape)
    if row_of.dtype.kind not in "iu":
        raise ValueError(f"row_of must hold integers, not {row_of.dtype}")
    outside = (row_of < 0) | (row_of >= rows.shape[0])
    refuse(outside, row_of, f"row_of is {{}}, but there are {rows.shape[0]} rows")
    totals = rows.sum(axis=1)[row_of]
    refuse(mask & (totals > 1 + _EXCESS), totals, "the probabilities sum to {:.7g}, which is more than 1")

    rewards = np.where(mask, shaped("rewards", model.rewards, shape), 0.0)
    refuse(~np.isfinite(rewards), rewards, "the reward is {}")
    return MDP(
        rows=rows,
        row_of=np.ascontiguousarray(row_of, dtype=np.int32),
        rewards=np.ascontiguousarray(rewards, dtype=np.float64),
        mask=mask,
        initial=start_distribution(model.initial, shape[0]),
        baseline=None if model.baseline is None else _baseline(model.baseline, mask),
        state_labels=_labels("state_labels", model.state_labels, shape[0]),
        action_labels=_labels("action_labels", model.action_labels, shape[1]),
    )


def _baseline(given: ArrayLike, mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    """A valid action for each state, and 0 for a terminal one."""
    actions = shaped("baseline", given, mask.shape[:1])
    if actions.dtype.kind not in "iu":
        raise ValueError(f"baseline must hold integers, not {actions.dtype}")
    has_choice = mask.any(axis=1)
    valid = (mask & (np.arange(mask.shape[1]) == actions[:, None])).any(axis=1)
    refuse(has_choice & ~valid, actions, "baseline takes action {}, which is not valid there")
    return np.where(has_choice, actions, 0).astype(np.int32)


def _labels(name: str, given: Sequence[str] | None, count: int) -> tuple[str, ...] | None:
    if given is None:
        return None
    if np.shape(np.array(given, dtype=object)) != (count,) or not all(isinstance(x, str) for x in given):
        raise ValueError(f"{name} must be a sequence of {count} strings")
    labels = tuple(map(str, given))
    label, uses = Counter(labels).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{name} has {label!r} {uses} times")
    return labels


def _canonical(given: csr_array, states: int) -> csr_array:
    """A float64 copy with sorted int32 indices and no repeated or zero entries."""
    rows = csr_array(given, dtype=np.float64, copy=True)
    if rows.shape[1:] != (states,):
        raise ValueError(f"rows has shape {rows.shape}, but must have a column for each of {states} states")
    rows.check_format(full_check=True)
    wrong = ~(rows.data >= 0)
    if wrong.any():
        raise ValueError(f"rows must hold probabilities, not {rows.data[wrong][0]}")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows
