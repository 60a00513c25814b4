"""`Features`, compiled, for training loops."""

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
        table = np.stack([features.shift, features.scale, features.categories, features.limits], dtype=float)
        single = table.astype(np.float32)  # which is faster
        self._table = single if (single == table).all() else table
        self._one_hot = features.one_hot

    def __call__(self, flat: NDArray[Any], out: NDArray[np.float32]) -> NDArray[np.float32]:
        """Write the inputs for (rows, columns) of observations to `out`."""
        if self._one_hot:
            valid = _with_categories(flat, self._table, self.size, self.listed, out)
        else:
            valid = _numbers(flat, self._table, out)
        if not valid:
            raise NotFiniteError(
                "The env gave an observation that is not finite, or is outside its Discrete space."
            )
        return out


@lean
def _check_shapes(flat: Any, table: Any, size: int, out: Any) -> None:
    if flat.shape[1] != table.shape[1] or out.shape[1] != size or len(out) < len(flat):
        raise ValueError("The observations or the inputs have another shape than the encoder's.")


@lean
def _numbers(flat: Any, table: Any, out: Any) -> bool:
    _check_shapes(flat, table, table.shape[1], out)
    valid: Any = True
    for row in range(flat.shape[0]):
        for column in range(flat.shape[1]):
            value, limit = (flat[row, column] - table[0, column]) * table[1, column], table[3, column]
            out[row, column] = min(max(value, -limit), limit)
            valid &= abs(flat[row, column]) < np.float32(np.inf)
    return bool(valid)


@lean
def _with_categories(flat: Any, table: Any, size: int, listed: bool, out: Any) -> bool:
    _check_shapes(flat, table, size, out)
    for row in range(flat.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = 0
        at = 0
        for column in range(flat.shape[1]):
            value = np.float32((flat[row, column] - table[0, column]) * table[1, column])
            categories, limit = table[2, column], np.float32(table[3, column])
            if categories == 0 and abs(flat[row, column]) < np.inf:
                index, value = at, min(max(value, -limit), limit)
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
