"""Factorisations and sweeps for x = b + M x."""

import numpy as np
from numpy import uint32

from fedrl.tabular._kernels.base import (
    ENTRIES_AHEAD,
    FLAG,
    INDICES,
    INTEGER,
    REAL,
    SPARSE,
    TABLE,
    VECTOR,
    Floats,
    Indices,
    fetch_entry,
    kernel,
    row_dot,
)


@kernel(*SPARSE)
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


@kernel(TABLE, VECTOR, FLAG)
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


@kernel(*SPARSE, VECTOR, REAL, REAL, REAL)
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
            fetch_entry(columns, weights, starts[row] + ENTRIES_AHEAD)
            value = target[row] + row_dot(starts, columns, weights, row, result)
            change, result[row] = value - result[row], value
            largest, moment = max(largest, abs(change)), moment + row * change
        shift = moment / size / total_leak
        if not np.isfinite(shift):
            return result, np.inf
        residual = largest * (largest / previous) if largest < previous else largest
        if residual <= goal or largest >= expected:
            return result, residual
        expected = rate * (expected if previous else 4.0 * largest)


@kernel(*SPARSE, VECTOR, REAL, INTEGER, REAL)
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
            following[row] = row_dot(starts, columns, weights, row, term)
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


@kernel(*SPARSE, INDICES, REAL)
def postorder(starts: Indices, columns: Indices, weights: Floats, roots: Indices, share: float) -> Indices:
    """The rows in depth-first order from `roots`, each after those that it leads to, as far as cycles allow.

    An entry is not followed if it is below `share` of its row's greatest off the diagonal.
    """
    size = len(starts) - 1
    bars = np.zeros(size)
    for row in range(size):
        for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
            bars[row] = max(bars[row], 0.0 if columns[entry] == row else share * weights[entry])
    order, stack, visited = np.empty(size, np.int32), np.empty(size, np.int32), np.zeros(size, np.bool_)
    unexplored, done = starts.copy(), 0
    for root in roots:
        depth = -1 if visited[root] else 0
        stack[0], visited[root] = root, True
        while depth >= 0:
            row = stack[depth]
            entry = unexplored[row]
            if entry == starts[row + 1]:
                order[done] = row
                done += 1
                depth -= 1
                continue
            unexplored[row] += 1
            if weights[entry] >= bars[row] and not visited[columns[entry]]:
                depth += 1
                stack[depth], visited[columns[entry]] = columns[entry], True
    return order


@kernel(*SPARSE, INDICES, VECTOR)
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
