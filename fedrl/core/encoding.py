"""`Features`, compiled, for training loops."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import lean
from fedrl.core.features import Features
from fedrl.errors import NotFiniteError


class Encoder:
    """With `listed`, each column becomes the index and the value of its one input that may not be zero."""

    def __init__(self, features: Features, listed: bool = False) -> None:
        self.features, self.listed = features, listed
        self.size = 2 * len(features.categories) if listed else features.size
        self._table = np.stack([features.shift, features.scale, features.categories], dtype=float)
        self._kernel = _with_categories if features.one_hot else _numbers

    def __call__(self, flat: NDArray[Any], out: NDArray[np.float32]) -> NDArray[np.float32]:
        """Write the inputs for (rows, columns) of observations to `out`."""
        if not self._kernel(flat, self._table, self.size, self.listed, out):
            raise NotFiniteError(
                "The env gave an observation that is not finite, or is outside its Discrete space."
            )
        return out


@lean
def _check_shapes(flat: Any, table: Any, size: int, out: Any) -> None:
    if flat.shape[1] != table.shape[1] or out.shape[1] != size or len(out) < len(flat):
        raise ValueError("The observations or the inputs have another shape than the encoder's.")


@lean
def _numbers(flat: Any, table: Any, size: int, listed: bool, out: Any) -> bool:
    _check_shapes(flat, table, size, out)
    finite = True
    for row in range(flat.shape[0]):
        for column in range(flat.shape[1]):
            out[row, column] = value = np.float32((flat[row, column] - table[0, column]) * table[1, column])
            finite &= math.isfinite(value)
    return finite


@lean
def _with_categories(flat: Any, table: Any, size: int, listed: bool, out: Any) -> bool:
    _check_shapes(flat, table, size, out)
    for row in range(flat.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = 0
        at = 0
        for column in range(flat.shape[1]):
            value, categories = (
                np.float32((flat[row, column] - table[0, column]) * table[1, column]),
                table[2, column],
            )
            if categories == 0 and abs(value) < np.inf:
                index = at
            elif 0 <= value < categories:
                index, value = at + int(value), np.float32(1)
            else:
                return False
            if listed:
                out[row, 2 * column], out[row, 2 * column + 1] = index, value
            else:
                out[row, index] = value
            at += max(int(categories), 1)
    return True
