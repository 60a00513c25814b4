"""Any supported observation as one flat vector. It needs NumPy alone, so a saved policy can carry it."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedrl.errors import InputError

MASK_KEY = "action_mask"
"""In an env's `info`, or in its Dict observation as RLlib has it."""
MASK_KEY_ATTRIBUTE = "action_mask_key"
_STORAGE = re.compile(r"(?<=observations of )\w+ with ")  # older checkpoints name the type too
_USUAL_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of an observation: its arrays, in the order of its space, each in row-major order."""

    paths: list[list[str | int]]
    """The keys that lead to each array, through Dict and Tuple spaces."""
    shapes: list[list[int]]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    categorical: NDArray[np.bool_]
    """The columns whose numbers are names, as in a Discrete or MultiDiscrete space."""
    dtype: str
    """The smallest type that holds every column. Real numbers are float32."""
    mask_key: str | None = MASK_KEY
    """The name of the action mask, with dots for a nested entry. None: the env's masks are not heeded."""

    @classmethod
    def of(cls, space: Any, mask_key: str | None = MASK_KEY) -> Self:
        paths, leaves = zip(*_leaves(space, []), strict=True)
        bounds = [_bounds(leaf) for leaf in leaves]
        low, high, categorical = (
            np.concatenate(
                [np.broadcast_to(b[i], leaf.shape).ravel() for b, leaf in zip(bounds, leaves, strict=True)]
            )
            for i in range(3)
        )
        dtype = "float32"
        if all(leaf.dtype.kind in "biu" for leaf in leaves):
            fitting = (
                t
                for t in ("uint8", "int16", "int32")
                if np.iinfo(t).min <= low.min() <= high.max() <= np.iinfo(t).max
            )
            dtype = next(fitting, "int64")
        shapes = [list(leaf.shape) for leaf in leaves]
        return cls(list(paths), shapes, low.astype(float), high.astype(float), categorical, dtype, mask_key)

    @property
    def size(self) -> int:
        return len(self.low)

    def flatten(self, observation: Any) -> NDArray[Any]:
        """The columns. The result may share memory with the observation."""
        try:
            if self.paths[0]:
                flat: NDArray[Any] = np.concatenate(
                    [_entry(observation, path) for path in self.paths], axis=None
                )
            else:
                flat = np.asarray(observation).ravel()
            if len(flat) == len(self.low):
                if flat.dtype in _USUAL_TYPES:
                    return flat
                if flat.dtype.kind in "iuf":  # such as float16, which kernels cannot read
                    return flat.astype(np.float64)
        except (LookupError, TypeError, ValueError):
            pass
        raise InputError(f"Expected an observation of numbers with {self._parts}, not {observation!r:.200}.")

    def describe(self) -> str:
        """All that a network depends on."""
        ranges = ", ".join(f"{first} to {last} in column {column}" for column, first, last in self._named)
        usual = self.entries.get(MASK_KEY) == self.mask_columns
        mask = "" if usual else f", masked by {self.mask_key!r}" if self.mask_columns else ", not masked"
        return self._parts + (f" ({ranges})" if ranges else "") + mask

    def check(self, flat: NDArray[Any]) -> None:
        """The columns must be finite, and within their space where they are names."""
        for column, first, last in self._named:
            _digit(flat.item(column), first, last - first + 1)
        if flat.dtype.kind == "f" and np.count_nonzero(np.isfinite(flat)) < len(flat):  # quicker than all()
            raise InputError(f"The observation {flat!r:.200} is not finite.")

    def columns(self, key: str) -> slice:
        """The columns under one key of a Dict observation."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)]).tolist()
        own = [index for index, path in enumerate(self.paths) if path[:1] == [key]]
        return slice(ends[own[0]], ends[own[-1] + 1])

    @cached_property
    def entries(self) -> dict[str, slice]:
        """The columns of each array of a Dict or Tuple observation, by its dotted name."""
        spans = starmap(slice, pairwise(accumulate(map(math.prod, self.shapes), initial=0)))
        return {".".join(map(str, path)): span for path, span in zip(self.paths, spans, strict=True) if path}

    @cached_property
    def mask_columns(self) -> slice | None:
        """Where the observation itself marks the valid actions, if it does."""
        return self.entries.get(self.mask_key or "")

    @cached_property
    def states(self) -> int | None:
        """How many observations there are, or None if they are not all integers."""
        return None if self.dtype == "float32" else math.prod(size for _, size in self._digits)

    def index(self, flat: NDArray[Any]) -> int:
        """The row-major number of a flat observation."""
        if len(flat) == 1:
            return _digit(flat.item(), *self._digits[0])
        state = 0
        for value, (first, size) in zip(flat.tolist(), self._digits, strict=True):
            state = state * size + _digit(value, first, size)
        return state

    def every_observation(self) -> NDArray[Any]:
        """(states, columns), in the order of `index`."""
        firsts, sizes = zip(*self._digits, strict=True)
        return np.ascontiguousarray(np.indices(sizes).reshape(len(sizes), -1).T + firsts, self.dtype)

    @property
    def _parts(self) -> str:
        parts = zip(self.paths, self.shapes, strict=True)
        return ", ".join(f"shape {tuple(shape)}" + (f" at {path}" if path else "") for path, shape in parts)

    @cached_property
    def _named(self) -> list[tuple[int, int, int]]:
        return [(i, int(self.low[i]), int(self.high[i])) for i in np.flatnonzero(self.categorical).tolist()]

    @cached_property
    def _digits(self) -> list[tuple[int, int]]:
        return [(int(low), int(high - low) + 1) for low, high in zip(self.low, self.high, strict=True)]


@dataclass(frozen=True, eq=False)
class Spaces:
    """What a policy takes and gives. Declared bounds are no part of that, except where numbers are names."""

    layout: Layout
    first_action: int
    actions: int

    @classmethod
    def of(cls, env: Any) -> Self:
        from gymnasium.spaces import Discrete

        if not isinstance(actions := env.action_space, Discrete):
            raise InputError(f"Actions must be Discrete, and this env's are {actions}.")
        return cls(Layout.of(env.observation_space, mask_key(env)), int(actions.start), int(actions.n))

    def __str__(self) -> str:
        last = self.first_action + self.actions - 1
        return f"actions {self.first_action} to {last} and observations of {self.layout.describe()}"


def check_spaces(found: Spaces | str, whose: str, expected: Spaces | str, by_whom: str) -> None:
    """The one test of whether an env fits a policy, a checkpoint or another env. Stored spaces are text."""
    found, expected = (_STORAGE.sub("", str(spaces), 1) for spaces in (found, expected))
    if found != expected:
        raise InputError(f"{whose} has {found:.400}, but {by_whom} has {expected:.400}.")


def mask_key(env: Any) -> str | None:
    """The name of this env's mask: the job's `env.action_mask`, or the env's own `action_mask_key`."""
    named = env.has_wrapper_attr(MASK_KEY_ATTRIBUTE)
    return (env.get_wrapper_attr(MASK_KEY_ATTRIBUTE) or None) if named else MASK_KEY


def valid_actions(actions: int, *masks: Any) -> NDArray[np.bool_]:
    """A new array of the actions that each of these masks allows. All but one of them may be None."""
    valid = None
    for mask in masks:
        if mask is not None:
            allowed = np.array(mask, np.bool_)
            if allowed.shape != (actions,):
                raise InputError(
                    f"The action mask has shape {allowed.shape}, and there are {actions} actions. "
                    "env.action_mask names the mask, and false ignores it."
                )
            valid = allowed if valid is None else valid & allowed
    assert valid is not None
    return valid


def _digit(value: float, first: int, size: int) -> int:
    if not first <= value < first + size or value % 1:
        raise InputError(f"{value} in an observation is not an integer from {first} to {first + size - 1}.")
    return int(value) - first


def _entry(observation: Any, path: list[str | int]) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _leaves(space: Any, path: list[str | int]) -> Iterator[tuple[list[str | int], Any]]:
    from gymnasium import spaces

    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        for key, part in space.items() if isinstance(space, Mapping) else enumerate(space):
            yield from _leaves(part, [*path, key])
    else:
        raise InputError(
            f"Observations of {space} are not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Tuple or Dict."
        )


def _bounds(leaf: Any) -> tuple[Any, Any, bool]:
    if hasattr(leaf, "start"):
        return leaf.start, leaf.start + getattr(leaf, "nvec", getattr(leaf, "n", 0)) - 1, True
    return getattr(leaf, "low", 0), getattr(leaf, "high", 1), False
