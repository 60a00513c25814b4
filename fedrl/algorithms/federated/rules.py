"""The round of Fast-FedPG (Zhu, Heath and Mitra, CDC 2024), as array functions.

From the server's parameters x:

1. Agent i computes its gradient at x, the anchor a_i. The server returns a = `weighted_mean` of them.
2. Each agent computes its `local_update`, with the correction a - a_i.
3. The server takes the `server_step`, along the `weighted_mean` of the updates.

FedAvg is the same round with no correction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]
"""float64 for a table, float32 for a network."""


def weighted_mean(vectors: Vector, weights: Vector) -> Vector:
    """The mean of the rows. They are added in order, so the bits do not depend on a BLAS."""
    shares = (weights / weights.sum()).astype(vectors.dtype)
    mean: Vector = np.add.reduce(shares[:, None] * vectors)
    return mean


def local_update(
    x: Vector,
    anchor: Vector,
    correction: Vector | float,
    gradient: Callable[[Vector, int], Vector],
    lr: Vector | float,
    local_steps: int,
) -> Vector:
    """y_i - x after H corrected steps. `gradient(y, step)` is g_i(y), and the anchor serves as g_i(x)."""
    y = x + lr * (anchor + correction)
    for step in range(1, local_steps):
        y += lr * (gradient(y, step) + correction)
    return y - x


def server_step(x: Vector, mean_update: Vector, server_lr: float) -> Vector:
    return x + server_lr * mean_update
