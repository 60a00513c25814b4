"""Pictures of the simulated envs, as RGB arrays."""

import math

import numpy as np
from numpy.typing import NDArray

from fedrl_envs.canvas import Canvas
from fedrl_envs.drawing import AGENT, FAINT, FLOOR, GAIN, LOSS, WALL, Image


def draw_users(shares: NDArray[np.float64]) -> Image:
    """A row for each user, with gauges filled to `shares` (users, 3): packet age, battery and level."""
    canvas = Canvas(-0.2, 0.6 - len(shares), 9, 0.4, scale=40)
    for user, row in enumerate(shares):
        for left, share, colour in zip((0, 3, 6), row, (LOSS, GAIN, AGENT), strict=True):
            canvas.line(left, -user, 2.8, 0.6, FAINT)
            canvas.line(left, -user, 2.8 * share, 0.6, colour)
    return canvas.image


def draw_bits(state: NDArray[np.int8], goal: NDArray[np.int8]) -> Image:
    """A tile for each bit, in reading order: dark for 1, framed in green where it matches and red if not."""
    columns = min(len(state), max(10, math.isqrt(len(state))))
    canvas = Canvas(-0.5, 0.5 - math.ceil(len(state) / columns), columns - 0.5, 0.5, max(8, 400 // columns))
    for bit, (value, wanted) in enumerate(zip(state, goal, strict=True)):
        row, column = divmod(bit, columns)
        canvas.box(column, -row, 0.9, 0.9, GAIN if value == wanted else LOSS)
        canvas.box(column, -row, 0.65, 0.65, WALL if value else FLOOR)
    return canvas.image


def draw_cart(x: float, tilt: float, pole: float, edge: float, target: float | None) -> Image:
    """A cart on the track from -`edge` to `edge`, its `pole` `tilt` radians to the right, and the target."""
    canvas = Canvas(-edge - 0.3, -0.5, edge + 0.3, min(pole, 5) + 0.3, scale=100)
    canvas.box(0, -0.17, 2 * edge, 0.04, WALL)
    if target is not None:
        canvas.box(target, -0.3, 0.06, 0.22, GAIN)
    canvas.box(x, 0, 0.5, 0.3, AGENT)
    canvas.line(x, 0, pole, 0.07, LOSS, math.pi / 2 - tilt)
    return canvas.image
