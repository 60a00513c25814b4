"""What the kernels share: their argument types, their decorator, and reading a sparse row."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic
from numpy import uint32
from numpy.typing import NDArray

from fedrl.compiling import Function, njit

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Bools = NDArray[np.bool_]


def _input(element: Any, dimensions: int = 1) -> Any:
    return cast(Any, numba.types.Array)(element, dimensions, "C", readonly=True)


REAL, INTEGER, FLAG = numba.float64, numba.int64, numba.boolean
VECTOR, INDICES, FLAGS = _input(REAL), _input(numba.int32), _input(FLAG)
TABLE, ROW_OF, MASK = _input(REAL, 2), _input(numba.int32, 2), _input(FLAG, 2)
SPARSE = (INDICES, INDICES, VECTOR)
ENTRIES_AHEAD = 384
"""How early to prefetch. Without it, a pass over a model larger than the cache mostly waits for memory."""


def kernel(*signature: Any) -> Callable[[Function], Function]:
    """Compile on first use, for one signature that writable and read-only arrays both match."""

    def decorate(function: Function) -> Function:
        @cache
        def compiled() -> Any:
            return njit(signature, cache=True, error_model="numpy")(function)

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


prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_lower_prefetch))


@numba.njit(inline="always")
def fetch_entry(columns: Indices, weights: Floats, entry: int) -> None:
    prefetch(columns, entry)
    prefetch(weights, entry)
    prefetch(weights, entry + 8)  # The next cache line.


@numba.njit(inline="always")
def row_dot(starts: Indices, columns: Indices, weights: Floats, row: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(uint32(starts[row]), uint32(starts[row + 1])):
        total += weights[entry] * vector[uint32(columns[entry])]
    return total
