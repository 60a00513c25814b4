"""How the networks' kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernels allocate nothing, so they can do without reference counts, the main cost of a short call.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

VECTOR, MATRIX = numba.float32[::1], numba.float32[:, ::1]
INPUT_MATRIX = MATRIX.copy(readonly=True)


def kernel(*signature: Any) -> Callable[[Function], Function]:
    """A function that Python calls. It is compiled, or loaded from the cache, for this signature alone."""
    return cast(Callable[[Function], Function], numba.njit(signature, cache=True, **_OPTIONS))


def helper(**options: Any) -> Callable[[Function], Function]:
    """A function that only kernels call."""
    options["no_cpython_wrapper"] = True
    return cast(Callable[[Function], Function], numba.njit(**_OPTIONS, **options))
