"""From flat observations to a network's inputs, in NumPy alone. `encoding` is the same, compiled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedrl.core.spaces import Layout
from fedrl.errors import InputError

MAX_INPUTS = 10**6


@dataclass(frozen=True, eq=False)
class Features:
    """A column with categories becomes one-hot. Any other becomes (value - shift) * scale, to a limit."""

    categories: NDArray[np.int64]
    shift: NDArray[np.floating[Any]]
    scale: NDArray[np.float32]
    output_unit: float = 1.0
    """What an output of 1 is worth in the env's rewards."""
    limit: NDArray[np.float32] | None = None
    """The size at which each column's input is clipped."""

    @classmethod
    def unscaled(cls, layout: Layout) -> Self:
        first, last = (
            np.where(layout.categorical, layout.low, 0),
            np.where(layout.categorical, layout.high, -1),
        )
        categories = (last - first + 1).astype(np.int64)
        features = cls(categories, first.astype(float), np.ones(layout.size, np.float32))
        if features.size > MAX_INPUTS:
            raise InputError(
                f"The observation makes {features.size:,} inputs, and the limit is {MAX_INPUTS:,}."
            )
        return features

    @property
    def size(self) -> int:
        return int(np.maximum(self.categories, 1).sum())

    @cached_property
    def one_hot(self) -> bool:
        """Whether any column is."""
        return bool(self.categories.any())

    @cached_property
    def limits(self) -> NDArray[np.float32]:
        return np.full_like(self.scale, np.inf) if self.limit is None else self.limit

    def input_shape(self, layout: Layout) -> tuple[int, ...]:
        """What a user's module is given: a lone Box keeps its shape, and all else is flat."""
        alone = len(layout.shapes) == 1 and layout.shapes[0] and not self.one_hot
        return tuple(layout.shapes[0]) if alone else (self.size,)

    def __call__(self, flat: NDArray[Any]) -> NDArray[np.float32]:
        """(..., columns) -> (..., inputs)."""
        values = self._values(flat)
        if not self.one_hot:
            return values
        columns, codes = self.sources
        spread = values[..., columns]
        return np.where(codes < 0, spread, spread == codes).astype(np.float32)

    def sparse(self, flat: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The input that each column of one checked observation sets, and to what. All others are 0."""
        values = self._values(flat)
        places = self._starts + np.where(self._named, values, 0).astype(np.int64)
        values[self._named] = 1
        return places, values

    @cached_property
    def sources(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each input: its column, and the category that it stands for, or -1 for a number."""
        columns = np.repeat(np.arange(len(self.categories)), np.maximum(self.categories, 1))
        codes = np.arange(len(columns)) - self._starts[columns]
        return columns, np.where(self._named[columns], codes, -1)

    def _values(self, flat: NDArray[Any]) -> NDArray[np.float32]:
        values = (flat - self.shift) * self.scale
        return np.asarray(np.minimum(np.maximum(values, self._floors), self.limits), np.float32)

    @cached_property
    def _floors(self) -> NDArray[np.float32]:
        return -self.limits

    @cached_property
    def _named(self) -> NDArray[np.bool_]:
        return self.categories > 0

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        """Each column's first input."""
        widths = np.maximum(self.categories, 1)
        return np.asarray(widths.cumsum() - widths)
