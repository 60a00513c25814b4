"""Sums and differences of values, with their extremes. One call stands for several of NumPy's."""

import numba
import numpy as np

from fedrl.compiling import njit
from fedrl.tabular._kernels.base import (
    FLAGS,
    VECTOR,
    Bools,
    Floats,
    kernel,
)


@numba.njit(inline="always")
def _ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, with NaNs at both ends; and back again."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@njit(cache=True)
def _extremes(vector: Floats, counted: Bools) -> tuple[float, float]:
    """LLVM compares integers many at a time, but floats one by one, for fear of NaNs."""
    bits, top = vector.view(np.int64), 2**63 - 1
    least, most = top, -top - 1
    for index in range(len(bits)):
        key = _ordered(bits[index])
        least, most = (
            min(least, key if counted[index] else top),
            max(most, key if counted[index] else -top - 1),
        )
    if least > most:
        return 0.0, 0.0
    lowest, highest = np.int64(_ordered(least)).view(np.float64), np.int64(_ordered(most)).view(np.float64)
    return (lowest, highest) if np.isfinite(lowest) and np.isfinite(highest) else (np.nan, np.nan)


@kernel(VECTOR, FLAGS)
def extremes(vector: Floats, counted: Bools) -> tuple[float, float]:
    """The least and greatest counted entries: zeros if there is none, and NaN if one is not finite."""
    return _extremes(vector, counted)


@kernel(VECTOR, VECTOR, FLAGS)
def difference(left: Floats, right: Floats, counted: Bools) -> tuple[Floats, tuple[float, float]]:
    """left - right, and its `extremes`."""
    result = np.empty(len(left))
    for index in range(len(left)):
        result[index] = left[index] - right[index]
    return result, _extremes(result, counted)


@kernel(VECTOR, VECTOR, FLAGS)
def centred_sum(left: Floats, right: Floats, counted: Bools) -> tuple[Floats, float]:
    """left + right less the middle of its `extremes`, and that middle. Entries not counted are 0."""
    result = np.empty(len(left))
    for index in range(len(left)):
        result[index] = left[index] + right[index]
    lowest, highest = _extremes(result, counted)
    middle = lowest / 2 + highest / 2
    for index in range(len(left)):
        result[index] = result[index] - middle if counted[index] else 0.0
    return result, middle
