"""Greedy backups, and what they need to know of a model."""

import numba
import numpy as np
from numpy import uint32
from numpy.typing import NDArray

from fedrl.tabular._kernels.base import (
    ENTRIES_AHEAD,
    FLAG,
    FLAGS,
    INDICES,
    MASK,
    REAL,
    ROW_OF,
    SPARSE,
    TABLE,
    VECTOR,
    Bools,
    Floats,
    Indices,
    fetch_entry,
    kernel,
    prefetch,
    row_dot,
)

_GREEDY_STATE = (INDICES, numba.int32[::1], REAL[::1], numba.int32[::1], REAL[:, ::1])
_STATES_AHEAD = 8


@kernel(INDICES, ROW_OF, MASK)
def room(starts: Indices, row_of: Indices, mask: Bools) -> tuple[Bools, Indices, int]:
    """Which states have an action, CSR starts that fit each one's longest row, and the pairs' entries."""
    states, actions = mask.shape
    live, slots, total = np.empty(states, np.bool_), np.zeros(states + 1, np.int32), 0
    for state in range(states):
        longest = -1
        for action in range(actions):
            if mask[state, action]:
                row = row_of[state, action]
                length = starts[uint32(row + 1)] - starts[uint32(row)]
                longest, total = max(longest, length), total + length
        live[state], slots[state + 1] = longest >= 0, slots[state] + max(longest, 0)
    return live, slots, total


@kernel(*SPARSE, FLAGS, REAL)
def leaks(
    starts: Indices, columns: Indices, weights: Floats, counted: Bools, gamma: float
) -> tuple[Floats, int]:
    """1 - gamma * the sum of each row's counted columns, and the length of the longest row.

    The sums are in twice the working precision.
    """
    result, longest, all_count = np.empty(len(starts) - 1), 0, counted.all()
    for row in range(len(result)):
        prefetch(weights, starts[row] + ENTRIES_AHEAD)
        # Counting down from 2, the sum is never below a weight, which makes each rounding error exact.
        coarse, fine = 2.0, 0.0
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            weight = weights[entry] if all_count or counted[uint32(columns[entry])] else 0.0
            before, coarse = coarse, coarse - weight
            fine += (before - coarse) - weight
        result[row] = (1.0 - gamma) + gamma * ((coarse - 1.0) + fine)
        longest = max(longest, starts[row + 1] - starts[row])
    return result, longest


@kernel(*SPARSE, VECTOR, REAL, VECTOR, REAL)
def futures(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    relative: Floats,
    gamma: float,
    leaks: Floats,
    offset: float,
) -> Floats:
    """Each row's discounted mean of offset + relative, less the offset."""
    result = np.empty(len(leaks))
    for row in range(len(result)):
        fetch_entry(columns, weights, starts[row] + ENTRIES_AHEAD)
        result[row] = gamma * row_dot(starts, columns, weights, row, relative) - offset * leaks[row]
    return result


@kernel(TABLE, ROW_OF, MASK, VECTOR)
def greedy(rewards: Floats, row_of: Indices, mask: Bools, futures: Floats) -> tuple[Floats, Indices]:
    """Each state's best reward + futures[row] and the first action that has it; 0 and 0 if it is terminal."""
    states, actions = mask.shape
    values, choices = np.empty(states), np.empty(states, np.int32)
    for state in range(states):
        best, choice = -np.inf, 0
        for action in range(actions):
            if mask[state, action]:
                value = rewards[state, action] + futures[uint32(row_of[state, action])]
                choice = action if value > best else choice
                best = max(best, value)
        values[state], choices[state] = best if mask[state, choice] else 0.0, choice
    return values, choices


@numba.njit(inline="always")
def _use_up_leads(leads: Floats, drift: float) -> tuple[NDArray[np.uint32], int]:
    """The states that have no lead left, and how many they are. If that is most states, it is all."""
    doubtful, count = np.empty(len(leads) + 1, np.uint32), 0
    for state in range(len(leads)):
        leads[state] -= drift
        doubtful[uint32(count)] = state
        count += not leads[state] > 0.0
    if 2 * count > len(leads):  # Reading the model straight through is then faster than skipping.
        count = len(leads)
        for state in range(count):
            doubtful[state] = state
    return doubtful, count


@kernel(*SPARSE, TABLE, ROW_OF, MASK, VECTOR, REAL, REAL, VECTOR, REAL, *_GREEDY_STATE)
def update_greedy(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    row_of: Indices,
    mask: Bools,
    leaks: Floats,
    gamma: float,
    offset: float,
    relative: Floats,
    drift: float,
    slots: Indices,
    kept_columns: Indices,
    kept_weights: Floats,
    choices: Indices,
    chosen: Floats,
) -> Floats:
    """Each state's best action value, less the offset. The last four arrays are brought up to date.

    `chosen` is (3, S): the lead, the reward and the leak of each state's choice.
    """
    states, actions = mask.shape
    leads, kept_rewards, kept_leaks = chosen[0], chosen[1], chosen[2]
    values, proposals, moved = np.empty(states), np.empty(states, np.int32), relative.any()
    doubtful, count = _use_up_leads(leads, drift)
    if count < states:
        for state in range(states):
            fetch_entry(kept_columns, kept_weights, slots[state] + ENTRIES_AHEAD)
            future = row_dot(slots, kept_columns, kept_weights, state, relative) - offset * kept_leaks[state]
            values[state] = kept_rewards[state] + future
    changed = 0  # The states that change their action move to the front of `doubtful`.
    for index in range(count):
        state, coming = doubtful[index], doubtful[min(index + _STATES_AHEAD, count - 1)]
        # Each stage of prefetching finds its address in what the stage before it fetched.
        later = doubtful[min(index + 2 * _STATES_AHEAD, count - 1)]
        latest = doubtful[min(index + 4 * _STATES_AHEAD, count - 1)]
        prefetch(row_of, latest * actions)
        prefetch(rewards, latest * actions)
        prefetch(starts, row_of[later, 0])
        prefetch(leaks, row_of[later, 0])
        best, second, choice = -np.inf, -np.inf, 0
        for action in range(actions):
            if mask[state, action]:
                row, future = uint32(row_of[state, action]), 0.0
                if moved:
                    fetch_entry(columns, weights, starts[uint32(row_of[coming, action])])
                    for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
                        future += gamma * weights[entry] * relative[uint32(columns[entry])]
                value = rewards[state, action] + (future - offset * leaks[row])
                choice = action if value > best else choice
                best, second = max(best, value), max(second, min(best, value))
        values[state] = best if mask[state, uint32(choice)] else 0.0
        # Understated, to cover the rounding of both values and of later subtractions.
        leads[state] = 0.99 * (best - second) - 2.0**-48 * abs(best)
        proposals[state], doubtful[uint32(changed)] = choice, state
        changed += choice != choices[state]
    for index in range(changed):
        state, coming = doubtful[index], doubtful[min(index + 2 * _STATES_AHEAD, changed - 1)]
        fetch_entry(columns, weights, starts[uint32(row_of[coming, uint32(proposals[coming])])])
        choice = choices[state] = proposals[state]
        if mask[state, uint32(choice)]:
            row, place = uint32(row_of[state, uint32(choice)]), slots[state]
            kept_rewards[state], kept_leaks[state] = rewards[state, uint32(choice)], leaks[row]
            for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
                kept_columns[uint32(place)] = columns[entry]
                kept_weights[uint32(place)] = gamma * weights[entry]
                place += 1
            for spare in range(uint32(place), uint32(slots[state + 1])):
                kept_columns[spare], kept_weights[spare] = state, 0.0
    return values


@kernel(*SPARSE, TABLE, ROW_OF, MASK, VECTOR, VECTOR, REAL, REAL, FLAG)
def greedy_gauss_seidel(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    row_of: Indices,
    mask: Bools,
    charges: Floats,
    values: Floats,
    gamma: float,
    noise: float,
    bold: bool,
) -> Floats:
    """Bellman backups in place, up the states and down again. Only gains above the noise are taken.

    A state that may stay put rises by more than its gain. If `bold`, so does one that may slip to a state
    of much the same value, on the guess that this will rise alike. That can overshoot the optimum.
    """
    states, actions = mask.shape
    result = values.copy()
    for visit in range(2 * states):
        state, rise = min(visit, 2 * states - 1 - visit), 0.0
        for action in range(actions):
            if mask[state, action]:
                row, staying, alike = row_of[state, action], 0.0, 0.0
                future = gamma * row_dot(starts, columns, weights, row, result) - charges[row]
                gain = rewards[state, action] + future - result[state] - noise
                if gain > 0.0:
                    for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
                        staying += weights[entry] if columns[entry] == state else 0.0
                        if bold and abs(result[uint32(columns[entry])] - result[state]) < 0.5 * gain:
                            alike += weights[entry]
                    if staying < alike < 0.99:  # A slip, as opposed to the whole move.
                        staying = alike
                    rise = max(rise, gain / (1.0 - gamma * staying))
        result[state] += rise
    return result
