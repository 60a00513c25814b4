"""Constant-time sampling from a finite model inside compiled kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import njit
from fedrl_envs.mdp import MDP

END = -1
"""The next state of a step that ends the episode."""
TWO_32 = 2.0**32


class Sampler(NamedTuple):
    """Walker's alias tables for a model's rows. The last row is the start distribution."""

    mask: NDArray[np.bool_]
    row_of: NDArray[np.int32]
    offsets: NDArray[np.int64]
    cells: NDArray[np.int32]
    """(cells, 3): the chance of keeping the cell's own state, out of 2^31; that state; its alias."""


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Arrays arrive read-only in an actor. Making them so everywhere spares Numba a second compilation."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def sampler(mdp: MDP) -> Sampler:
    starts = np.flatnonzero(mdp.initial)
    offsets = np.append(mdp.rows.indptr, mdp.rows.nnz + len(starts)).astype(np.int64)
    states = np.concatenate([mdp.rows.indices, starts]).astype(np.int32)
    chances = np.concatenate([mdp.rows.data, mdp.initial[starts]])
    states[~np.any(mdp.mask, axis=1)[states]] = END

    totals = np.append(mdp.rows.sum(axis=1), 1.0)
    ending = np.flatnonzero(totals < 1 - 1e-12)
    states = np.insert(states, offsets[ending + 1], END)
    chances = np.insert(chances, offsets[ending + 1], 1 - totals[ending])
    offsets += np.searchsorted(ending, np.arange(len(offsets)))

    cells = np.empty((len(states), 3), np.int32)
    _fill_alias_tables(offsets, states, chances, cells, np.empty((2, np.diff(offsets).max()), np.int64))
    return Sampler(*map(read_only, (mdp.mask, mdp.row_of, offsets, cells)))


@njit(cache=True)
def _fill_alias_tables(offsets: Any, states: Any, chances: Any, cells: Any, stacks: Any) -> None:
    for row in range(len(offsets) - 1):
        small = large = 0
        for cell in range(offsets[row], offsets[row + 1]):
            cells[cell, 0], cells[cell, 1], cells[cell, 2] = 0, states[cell], states[cell]
            chances[cell] *= offsets[row + 1] - offsets[row]
            if chances[cell] < 1:
                stacks[0, small] = cell
                small += 1
            else:
                stacks[1, large] = cell
                large += 1
        while small and large:
            cell, donor = stacks[0, small - 1], stacks[1, large - 1]
            cells[cell, 0], cells[cell, 2] = int(chances[cell] * 2.0**31), states[donor]
            chances[donor] = max(chances[donor] - (1 - chances[cell]), 0.0)
            if chances[donor] < 1:
                stacks[0, small - 1] = donor
                large -= 1
            else:
                small -= 1


@njit(cache=True)
def random_bits(key: Any, counter: Any) -> Any:
    """Number `counter` of the SplitMix64 stream `key` (Steele, Lea and Flood, 2014). It can key another."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(cache=True, inline="always")
def uniform(key: Any, counter: int) -> float:
    """Number `counter` of a stream of floats in [0, 1)."""
    return np.int64(random_bits(key, counter) >> np.uint64(11)) * 2.0**-53


@njit(cache=True, inline="always")
def draw_state(offsets: Any, cells: Any, row: Any, bits: Any) -> Any:
    """A state from `row`, or END, chosen by the low 32 of `bits`."""
    first = np.uint64(offsets[np.uint64(row)])
    width = np.uint64(offsets[np.uint64(row + 1)]) - first
    scaled = (bits & np.uint64(0xFFFFFFFF)) * width
    cell = first + (scaled >> np.uint64(32))
    coin = np.int64((scaled & np.uint64(0xFFFFFFFF)) >> np.uint64(1))
    return cells[cell, np.uint64(1 + (coin >= cells[cell, 0]))]
