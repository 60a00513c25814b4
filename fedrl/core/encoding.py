"""`Features`, compiled, for training loops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import lean
from fedrl.core.features import Features
from fedrl.errors import NotFiniteError

OUTLIER = 100.0
"""A scaled input beyond this is a glitch, or comes from a range that the scaling has yet to follow."""
_USUAL, _OUTLYING, _INVALID = range(3)


class Encoder:
    """With `listed`, each column becomes the index and the value of its one input that may not be zero."""

    def __init__(self, features: Features, listed: bool = False) -> None:
        self.features, self.listed = features, listed
        self.size = 2 * len(features.categories) if listed else features.size
        self.outlying = False
        """Whether the last call wrote a number beyond `OUTLIER`."""
        table = np.stack([features.shift, features.scale, features.categories], dtype=float)
        single = table.astype(np.float32)  # which is faster
        self._table = single if (single == table).all() else table
        self._one_hot = features.one_hot

    def __call__(self, flat: NDArray[Any], out: NDArray[np.float32]) -> NDArray[np.float32]:
        """Write the inputs for (rows, columns) of observations to `out`."""
        if self._one_hot:
            found = _with_categories(flat, self._table, self.size, self.listed, out)
        else:
            found = _numbers(flat, self._table, out)
        if found == _INVALID:
            raise NotFiniteError(
                "The env gave an observation that is not finite, or is outside its Discrete space."
            )
        self.outlying = found == _OUTLYING
        return out


@lean
def _check_shapes(flat: Any, table: Any, size: int, out: Any) -> None:
    if flat.shape[1] != table.shape[1] or out.shape[1] != size or len(out) < len(flat):
        raise ValueError("The observations or the inputs have another shape than the encoder's.")


@lean
def _numbers(flat: Any, table: Any, out: Any) -> int:
    _check_shapes(flat, table, table.shape[1], out)
    usual: Any = True
    for row in range(flat.shape[0]):
        for column in range(flat.shape[1]):
            out[row, column] = value = np.float32((flat[row, column] - table[0, column]) * table[1, column])
            usual &= abs(value) <= np.float32(OUTLIER)
    if usual:
        return _USUAL
    finite: Any = True
    for row in range(flat.shape[0]):
        for column in range(flat.shape[1]):
            finite &= abs(out[row, column]) < np.float32(np.inf)
    return _OUTLYING if finite else _INVALID


@lean
def _with_categories(flat: Any, table: Any, size: int, listed: bool, out: Any) -> int:
    _check_shapes(flat, table, size, out)
    found = _USUAL
    for row in range(flat.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = 0
        at = 0
        for column in range(flat.shape[1]):
            value = np.float32((flat[row, column] - table[0, column]) * table[1, column])
            categories = table[2, column]
            if categories == 0 and abs(value) < np.inf:
                index, found = at, _OUTLYING if abs(value) > OUTLIER else found
            elif 0 <= value < categories:
                index, value = at + int(value), np.float32(1)
            else:
                return _INVALID
            if listed:
                out[row, 2 * column], out[row, 2 * column + 1] = index, value
            else:
                out[row, index] = value
            at += max(int(categories), 1)
    return found
