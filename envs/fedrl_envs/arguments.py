"""Checks of env arguments. Each failure is a ValueError that names the argument."""

import difflib
import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import ParamSpec

P = ParamSpec("P")


def integer(name: str, value: object, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`. A whole float such as 1e5 counts."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer{_bounds(low, high)}, not {value!r}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    result = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(result) and low <= result <= high):
        raise ValueError(f"{name} must be a finite number{_bounds(low, high)}, not {value!r}")
    return result


def one_of(name: str, value: object, options: Collection[str | None]) -> None:
    """Refuse a `value` that is not among `options`."""
    if value not in tuple(options):
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")


def known_names(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse the first of `given` that is not in `known`, and suggest the nearest that is."""
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
            raise ValueError(f"unknown {kind} {name!r}{hint}; the {kind}s are {', '.join(known)}")


def checked_keywords(init: Callable[P, None]) -> Callable[P, None]:
    """Make an `__init__` report an unknown or missing argument as a ValueError, like any other bad one."""
    signature = inspect.signature(init)
    names = list(signature.parameters)[1:]

    @functools.wraps(init)
    def checked_init(*args: P.args, **kwargs: P.kwargs) -> None:
        known_names("argument", kwargs, names)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ValueError(str(error)) from None
        init(*args, **kwargs)

    return checked_init


def _bounds(low: float, high: float) -> str:
    if math.isfinite(high):
        return f" from {low} to {high}"
    return f" of at least {low}" if math.isfinite(low) else ""
