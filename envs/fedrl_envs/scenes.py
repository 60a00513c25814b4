"""Pictures of the simulated envs, as RGB arrays."""

import numpy as np
from numpy.typing import NDArray

from fedrl_envs.canvas import Canvas
from fedrl_envs.drawing import AGENT, GAIN, LOSS, Image

_FAINT = (205, 207, 205)


def draw_users(shares: NDArray[np.float64]) -> Image:
    """A row for each user, with gauges filled to `shares` (users, 3): packet age, battery and level."""
    canvas = Canvas(-0.2, 0.6 - len(shares), 9, 0.4, scale=40)
    for user, row in enumerate(shares):
        for left, share, colour in zip((0, 3, 6), row, (LOSS, GAIN, AGENT), strict=True):
            canvas.line(left, -user, 2.8, 0.6, _FAINT)
            canvas.line(left, -user, 2.8 * share, 0.6, colour)
    return canvas.image
