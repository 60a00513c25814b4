"""How the networks' kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

from fedrl.compiling import LEAN, Function, njit

VECTOR, MATRIX = numba.float32[::1], numba.float32[:, ::1]
INPUT_MATRIX = MATRIX.copy(readonly=True)


def kernel(*signature: Any) -> Callable[[Function], Function]:
    """A function that Python calls. It is compiled, or loaded from the cache, for this signature alone."""
    return njit(signature, cache=True, **LEAN)


def helper(**options: Any) -> Callable[[Function], Function]:
    """A function that only kernels call."""
    options["no_cpython_wrapper"] = True
    return cast(Callable[[Function], Function], numba.njit(**LEAN, **options))
