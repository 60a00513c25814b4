"""Numba's options for short kernels, and a cache that watches the files which kernels borrow from."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel that allocates nothing can do without reference counts, the main cost of a short call.
LEAN: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

PACKAGE = Path(__file__).parent
LENDERS = (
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


def lean(function: Function) -> Function:
    """A cached kernel that allocates nothing."""
    return cast(Function, numba.njit(cache=True, **LEAN)(function))


def _watch_lenders() -> None:
    """Numba stamps a cached kernel with its own file alone. Add the lenders, for this package's kernels."""
    locators: Any = cast(Any, caching)._SourceFileBackedLocatorMixin
    own_stamp = locators.get_source_stamp
    borrowed = zlib.crc32(b"".join((PACKAGE / name).read_bytes() for name in LENDERS))

    def stamp(locator: Any) -> object:
        ours = Path(locator._py_file).is_relative_to(PACKAGE)
        return (own_stamp(locator), borrowed) if ours else own_stamp(locator)

    locators.get_source_stamp = stamp


with suppress(AttributeError, OSError):  # another Numba, or no sources: the cache then works as usual
    _watch_lenders()
