"""Server optimisers (Reddi et al. 2021), which treat the mean update as a gradient.

They belong on the server. A local Adam would scale each agent's steps differently, and then the
corrections would no longer cancel.
"""

import numpy as np

from fedrl.algorithms.federated.rules import Vector

MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2}
"""The vectors that each one keeps."""
_SQUARE_DECAY = 0.99
_SMALLEST_UPDATE = 1e-8


def direction(name: str, update: Vector, moments: Vector, round_: int, decay: float) -> tuple[Vector, Vector]:
    """Where the server steps for this mean update, and the new moments."""
    if name == "sgd":
        return update, moments
    if name == "momentum":
        velocity = decay * moments[0] + update
        return velocity, velocity[None]
    mean = decay * moments[0] + (1 - decay) * update
    square = _SQUARE_DECAY * moments[1] + (1 - _SQUARE_DECAY) * np.square(update)
    size = np.sqrt(square / (1 - _SQUARE_DECAY ** (round_ + 1))) + _SMALLEST_UPDATE
    return mean / (1 - decay ** (round_ + 1)) / size, np.stack([mean, square])
