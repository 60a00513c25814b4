"""Numba's options for short kernels, and a cache that watches the files which kernels borrow from."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel that allocates nothing can do without reference counts, the main cost of a short call.
LEAN: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

PACKAGE = Path(__file__).parent
CACHE_DEPENDENCIES = (
    "compiling.py",
    "algorithms/dqn/replay.py",
    "networks/_compile.py",
    "networks/_listed.py",
    "networks/_llvm.py",
    "networks/_simd.py",
    "networks/base.py",
    "tabular/_kernels/base.py",
    "tabular/sampling.py",
)
"""Their functions, constants or options are compiled into the kernels of other files."""
_CHECKSUM = zlib.crc32(b"".join((PACKAGE / name).read_bytes() for name in CACHE_DEPENDENCIES))


def njit(signature: Any = None, *, cache: bool, **options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, with a cache that also watches the dependencies. Numba's watches a kernel's own file."""

    def decorate(function: Function) -> Function:
        kernel: Any = numba.njit(cache=cache, **options)(function)
        try:
            index = kernel._cache._cache_file
            index._source_stamp = index._source_stamp, _CHECKSUM
        except AttributeError:  # no cache, or another Numba, whose cache could go stale
            return cast(Function, numba.njit(signature, **options)(function))
        if signature is not None:
            kernel.compile(signature)
            kernel.disable_compile()
        return cast(Function, kernel)

    return decorate


def lean(function: Function) -> Function:
    """A cached kernel that allocates nothing."""
    return njit(cache=True, **LEAN)(function)
