"""The compiled inner loops of the tabular solvers.

A sparse matrix is passed as its three CSR arrays. Indices are cast to unsigned, which spares Numba's test
for a negative index at every entry. No loop is reordered or threaded, so results repeat bit for bit.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic
from numpy import uint32
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])


def _input(element: Any, dimensions: int = 1) -> Any:
    return cast(Any, numba.types.Array)(element, dimensions, "C", readonly=True)


_REAL, _FLAG = numba.float64, numba.boolean
_VECTOR, _TABLE, _INDICES = _input(_REAL), _input(_REAL, 2), _input(numba.int32)
_SPARSE = (_INDICES, _INDICES, _VECTOR)
_MASK, _ROW_OF = _input(_FLAG, 2), _input(numba.int32, 2)
_GREEDY_STATE = (_INDICES, numba.int32[::1], _REAL[::1], numba.int32[::1], _REAL[:, ::1])
_ENTRIES_AHEAD, _STATES_AHEAD = 384, 8
"""How early to prefetch. Without it, a pass over a model larger than the cache mostly waits for memory."""


def _kernel(*signature: Any) -> Callable[[Function], Function]:
    """Compile on first use, for one signature that writable and read-only arrays both match."""

    def decorate(function: Function) -> Function:
        @cache
        def compiled() -> Any:
            return numba.njit(signature, cache=True, error_model="numpy")(function)

        return cast(Function, wraps(function)(lambda *arguments: compiled()(*arguments)))

    return decorate


def _lower_prefetch(_: Any, array: Any, index: Any) -> Any:
    """Hint that array[index] is about to be read. It has no other effect, and may lie out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, word(0), word(3), word(1)])  # For reading, all cache levels, data.

    return numba.void(array, numba.int64), generate


_prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_lower_prefetch))


@numba.njit(inline="always")
def _fetch_entry(columns: Indices, weights: Floats, entry: int) -> None:
    _prefetch(columns, entry)
    _prefetch(weights, entry)
    _prefetch(weights, entry + 8)  # The next cache line.


@numba.njit(inline="always")
def _row_dot(starts: Indices, columns: Indices, weights: Floats, row: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
        total += weights[entry] * vector[uint32(columns[entry])]
    return total


@_kernel(*_SPARSE, _VECTOR)
def multiply(starts: Indices, columns: Indices, weights: Floats, vector: Floats) -> Floats:
    result = np.empty(len(starts) - 1)
    for row in range(len(result)):
        result[row] = _row_dot(starts, columns, weights, row, vector)
    return result


@_kernel(*_SPARSE, _VECTOR, _REAL, _VECTOR, _REAL)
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
        _fetch_entry(columns, weights, starts[row] + _ENTRIES_AHEAD)
        result[row] = gamma * _row_dot(starts, columns, weights, row, relative) - offset * leaks[row]
    return result


@_kernel(_VECTOR, _input(_FLAG))
def extremes(vector: Floats, counted: Mask) -> tuple[float, float]:
    """The least and greatest counted entries: zeros if there is none, and NaN if one is not finite."""
    lowest, highest, finite = np.inf, -np.inf, True
    for index in range(len(vector)):
        if counted[index]:
            lowest, highest = min(lowest, vector[index]), max(highest, vector[index])
            finite &= abs(vector[index]) < np.inf
    if not finite:
        return np.nan, np.nan
    return (lowest, highest) if lowest <= highest else (0.0, 0.0)


@_kernel(*_SPARSE, _input(_FLAG), _REAL)
def leaks(starts: Indices, columns: Indices, weights: Floats, counted: Mask, gamma: float) -> Floats:
    """1 - gamma * the sum of each row's counted columns, with the sum in twice the working precision."""
    result = np.empty(len(starts) - 1)
    for row in range(len(result)):
        _fetch_entry(columns, weights, starts[row] + _ENTRIES_AHEAD)
        coarse, fine = 1.0, 0.0
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            weight = weights[entry] if counted[uint32(columns[entry])] else 0.0
            rounded = (weight + 1.0) - 1.0  # A multiple of 2**-52, so sums of these are exact.
            coarse -= rounded
            fine -= weight - rounded
        result[row] = (1.0 - gamma) + gamma * (coarse + fine)
    return result


@_kernel(*_SPARSE, *_SPARSE, _REAL)
def sparse_product(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    right_starts: Indices,
    right_columns: Indices,
    right_weights: Floats,
    factor: float,
) -> tuple[Indices, Indices, Floats]:
    """factor * left @ right. Entries that share a place are left apart, not added up."""
    size = 0
    for middle in columns:
        size += right_starts[uint32(middle + 1)] - right_starts[uint32(middle)]
    if size >= 2**31:
        raise MemoryError("The policy's transition matrix has more than 2**31 entries.")
    new_starts = np.zeros(len(starts), np.int32)
    new_columns, new_weights = np.empty(size, np.int32), np.empty(size)
    filled = 0
    for row in range(len(starts) - 1):
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            middle, weight = columns[entry], factor * weights[entry]
            first, last = right_starts[uint32(middle)], right_starts[uint32(middle + 1)]
            for right in range(uint32(first), uint32(last)):
                new_columns[uint32(filled)] = right_columns[right]
                new_weights[uint32(filled)] = weight * right_weights[right]
                filled += 1
        new_starts[row + 1] = filled
    return new_starts, new_columns, new_weights


@_kernel(*_SPARSE)
def dense_factors(starts: Indices, columns: Indices, weights: Floats) -> Floats:
    """L and U of I - M in one array. Diagonal dominance makes pivoting needless."""
    size = len(starts) - 1
    factors = np.zeros((size, size))
    for row in range(size):
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            factors[row, uint32(columns[entry])] -= weights[entry]
        factors[row, row] += 1.0
        for pivot in range(row):
            if factors[row, pivot] != 0.0:
                multiple = factors[row, pivot] / factors[pivot, pivot]
                factors[row, pivot] = multiple
                for column in range(uint32(pivot + 1), uint32(size)):
                    factors[row, column] -= multiple * factors[pivot, column]
    return factors


@_kernel(_TABLE, _VECTOR, _FLAG)
def dense_solve(factors: Floats, target: Floats, transposed: bool) -> Floats:
    size = len(target)
    result = np.empty(size)
    for row in range(size):
        total = target[row]
        for column in range(row):
            total -= (factors[column, row] if transposed else factors[row, column]) * result[column]
        result[row] = total / factors[row, row] if transposed else total
    for row in range(size - 1, -1, -1):
        total = result[row]
        for column in range(row + 1, size):
            total -= (factors[column, row] if transposed else factors[row, column]) * result[column]
        result[row] = total if transposed else total / factors[row, row]
    return result


@_kernel(*_SPARSE, _VECTOR, _REAL, _REAL, _REAL)
def deflated_gauss_seidel(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    target: Floats,
    total_leak: float,
    goal: float,
    rate: float,
) -> tuple[Floats, float]:
    """Sweep on x = b + M x, each time from the constant shift of x that makes the residuals sum to about 0.

    Sweeps alone shrink a constant error by little more than gamma. The residuals after one are the changes
    times M's upper triangle, and in a chain that mixes fast, column j of n of that sums to about j / n.
    Stops at a residual of `goal`, or once that falls by less than `rate` a sweep.
    Returns x and an estimate of its residual: the next sweep's change. `total_leak` is the sum of I - M.
    """
    size = len(target)
    result, shift = target.copy(), target.sum() * (1.0 / total_leak - 1.0 / size)
    largest, expected = 0.0, np.inf
    while True:
        for row in range(size):
            result[row] += shift
        previous, largest, moment = largest, 0.0, 0.0
        for row in range(size):
            _fetch_entry(columns, weights, starts[row] + _ENTRIES_AHEAD)
            value = target[row] + _row_dot(starts, columns, weights, row, result)
            change, result[row] = value - result[row], value
            largest, moment = max(largest, abs(change)), moment + row * change
        shift = moment / size / total_leak
        if not np.isfinite(shift):
            return result, np.inf
        residual = largest * (largest / previous) if largest < previous else largest
        if residual <= goal or largest >= expected:
            return result, residual
        expected = rate * (expected if previous else 4.0 * largest)


@_kernel(*_SPARSE, _VECTOR, _REAL, numba.int64, _REAL)
def series(
    starts: Indices, columns: Indices, weights: Floats, target: Floats, goal: float, limit: int, rate: float
) -> tuple[Floats, float]:
    """Sum b + M b + M M b + ..., and add the greatest constant that leaves no residual negative.

    Stops at a residual of `goal`, after `limit` sweeps, or once the residual falls by less than `rate`
    a sweep (0: never). A test of the residual costs as much as a sweep, so only every third has one.
    Returns the sum and its greatest residual, rounding aside.
    """
    size = len(target)
    total, term, following, leaks = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for row in range(size):
        leak = 1.0
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            leak -= weights[entry]
        total[row], term[row], leaks[row] = 0.0, target[row], max(leak, 2.0**-53)
    shift, residual, expected = 0.0, np.inf, np.inf
    for sweep in range(1, limit + 1):
        for row in range(size):
            total[row] += term[row]
            following[row] = _row_dot(starts, columns, weights, row, term)
        term, following = following, term
        if sweep % 3 and sweep < limit:
            continue
        shift, residual = np.inf, 0.0
        for row in range(size):
            if term[row] < shift * leaks[row]:
                shift = term[row] / leaks[row]
        for row in range(size):
            residual = max(residual, term[row] - shift * leaks[row])
        if residual <= goal or residual > expected:
            break
        if rate > 0.0:
            expected = rate**3 * (4.0 * residual if sweep == 3 else expected)
    for row in range(size):
        total[row] += shift
    return total, residual


@_kernel(_INDICES, _INDICES)
def postorder(starts: Indices, columns: Indices) -> Indices:
    """The rows in depth-first order, each after those that it leads to, as far as cycles allow."""
    size = len(starts) - 1
    order, stack, visited = np.empty(size, np.int32), np.empty(size, np.int32), np.zeros(size, np.int32)
    explored = np.zeros(size, np.int32)
    done = 0
    for root in range(size):
        depth = -1 if visited[root] else 0
        stack[0], visited[root] = root, 1
        while depth >= 0:
            row = stack[depth]
            entry = starts[row] + explored[row]
            if entry == starts[row + 1]:
                order[done] = row
                done += 1
                depth -= 1
                continue
            explored[row] += 1
            if not visited[columns[entry]]:
                depth += 1
                stack[depth], visited[columns[entry]] = columns[entry], 1
    return order


@_kernel(*_SPARSE, _INDICES, _VECTOR)
def gauss_seidel(
    starts: Indices, columns: Indices, weights: Floats, order: Indices, target: Floats
) -> Floats:
    """One sweep on x = b + M x, from x = 0."""
    result = np.zeros(len(target))
    for row in order:
        total, diagonal = target[row], 1.0
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            total += weights[entry] * result[uint32(columns[entry])]
            if columns[entry] == row:
                diagonal -= weights[entry]
        result[row] = total / diagonal
    return result


@_kernel(_TABLE, _MASK)
def softmax(logits: Floats, mask: Mask) -> Floats:
    states, actions = mask.shape
    policy = np.zeros((states, actions))
    for state in range(states):
        top, total = -np.inf, 0.0
        for action in range(actions):
            if mask[state, action]:
                top = max(top, logits[state, action])
        for action in range(actions):
            if mask[state, action]:
                policy[state, action] = np.exp(logits[state, action] - top)
                total += policy[state, action]
        for action in range(actions):
            if mask[state, action]:
                policy[state, action] /= total
    return policy


@_kernel(_TABLE, _ROW_OF, _MASK)
def row_choices(policy: Floats, row_of: Indices, mask: Mask) -> tuple[Indices, Indices, Floats]:
    """The sparse (S, R) matrix of the probability that each state leads to each row."""
    states, actions = mask.shape
    starts = np.zeros(states + 1, np.int32)
    columns, weights = np.empty(states * actions, np.int32), np.empty(states * actions)
    filled = 0
    for state in range(states):
        for action in range(actions):
            if mask[state, action] and policy[state, action] != 0.0:
                columns[filled], weights[filled] = row_of[state, action], policy[state, action]
                filled += 1
        starts[state + 1] = filled
    return starts, columns[:filled], weights[:filled]


@_kernel(_INDICES, _ROW_OF, _MASK)
def rows_taken(actions: Indices, row_of: Indices, mask: Mask) -> tuple[Indices, Indices, Floats]:
    """`row_choices` for the policy that takes `actions`."""
    states = len(actions)
    starts, columns = np.zeros(states + 1, np.int32), np.empty(states, np.int32)
    filled = 0
    for state in range(states):
        columns[uint32(filled)] = row_of[state, uint32(actions[state])]
        filled += mask[state, uint32(actions[state])]
        starts[state + 1] = filled
    return starts, columns[:filled], np.ones(filled)


@_kernel(_INDICES, numba.int64)
def occurring(indices: Indices, size: int) -> Mask:
    result = np.zeros(size, np.bool_)
    for index in indices:
        result[uint32(index)] = True
    return result


@_kernel(_TABLE, _ROW_OF, _MASK, _VECTOR)
def greedy(rewards: Floats, row_of: Indices, mask: Mask, futures: Floats) -> tuple[Floats, Indices]:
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


@_kernel(_INDICES, _ROW_OF, _MASK)
def row_sizes(starts: Indices, row_of: Indices, mask: Mask) -> tuple[Indices, int]:
    """The length of each state's longest row, and the sum of the lengths of every valid pair's."""
    states, actions = mask.shape
    longest, total = np.empty(states, np.int32), 0
    for state in range(states):
        most = 0
        for action in range(actions):
            if mask[state, action]:
                row = row_of[state, action]
                length = starts[uint32(row + 1)] - starts[uint32(row)]
                most, total = max(most, length), total + length
        longest[state] = most
    return longest, total


@_kernel(*_SPARSE, _TABLE, _ROW_OF, _MASK, _VECTOR, _REAL, _REAL, _VECTOR, _REAL, *_GREEDY_STATE)
def update_greedy(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    row_of: Indices,
    mask: Mask,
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
    values, moved = np.empty(states), relative.any()
    doubtful, proposals, count = np.empty(states + 1, np.uint32), np.empty(states, np.int32), 0
    for state in range(states):
        leads[state] -= drift
        doubtful[uint32(count)] = state
        count += not leads[state] > 0.0
    if 2 * count > states:  # Reading the model straight through is then faster than skipping.
        count = states
        for state in range(states):
            doubtful[state] = state
    else:
        for state in range(states):
            _fetch_entry(kept_columns, kept_weights, slots[state] + _ENTRIES_AHEAD)
            future = _row_dot(slots, kept_columns, kept_weights, state, relative) - offset * kept_leaks[state]
            values[state] = kept_rewards[state] + future
    changed = 0  # The states that change their action move to the front of `doubtful`.
    for index in range(count):
        state, coming = doubtful[index], doubtful[min(index + _STATES_AHEAD, count - 1)]
        # Each stage of prefetching finds its address in what the stage before it fetched.
        later = doubtful[min(index + 2 * _STATES_AHEAD, count - 1)]
        latest = doubtful[min(index + 4 * _STATES_AHEAD, count - 1)]
        _prefetch(row_of, latest * actions)
        _prefetch(rewards, latest * actions)
        _prefetch(starts, row_of[later, 0])
        _prefetch(leaks, row_of[later, 0])
        best, second, choice = -np.inf, -np.inf, 0
        for action in range(actions):
            if mask[state, action]:
                row, future = uint32(row_of[state, action]), 0.0
                if moved:
                    _fetch_entry(columns, weights, starts[uint32(row_of[coming, action])])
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
        _fetch_entry(columns, weights, starts[uint32(row_of[coming, uint32(proposals[coming])])])
        choice = choices[state] = proposals[state]
        if mask[state, uint32(choice)]:
            row, place = uint32(row_of[state, uint32(choice)]), slots[state]
            kept_rewards[state], kept_leaks[state] = rewards[state, uint32(choice)], leaks[row]
            for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
                kept_columns[uint32(place)], kept_weights[uint32(place)] = (
                    columns[entry],
                    gamma * weights[entry],
                )
                place += 1
            for spare in range(uint32(place), uint32(slots[state + 1])):
                kept_columns[spare], kept_weights[spare] = state, 0.0
    return values


@_kernel(*_SPARSE, _TABLE, _ROW_OF, _MASK, _VECTOR, _VECTOR, _REAL, _REAL, _FLAG)
def greedy_gauss_seidel(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    row_of: Indices,
    mask: Mask,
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
                future = gamma * _row_dot(starts, columns, weights, row, result) - charges[row]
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
