"""Pictures of the finite envs, as RGB arrays."""

import math

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

FLOOR = (238, 238, 232)
FAINT = (205, 207, 205)
WALL = (58, 62, 70)
GAIN = (46, 160, 87)
LOSS = (208, 66, 56)
AGENT = (36, 96, 208)

_SIDE = 320
"""The longer side of a picture, in pixels, unless it has more cells than that."""


def draw_cells(is_open: NDArray[np.bool_], worth: NDArray[np.float64], current: int) -> Image:
    """A grid whose open cells, in reading order, are green or red by `worth`. A disc marks `current`."""
    strength = np.abs(worth)[:, None] / (np.abs(worth).max() or 1.0)
    colours = np.full((*is_open.shape, 3), WALL, dtype=np.uint8)
    colours[is_open] = (1 - strength) * FLOOR + strength * np.where(worth[:, None] > 0, GAIN, LOSS)

    tile = max(1, _SIDE // max(is_open.shape))
    image = colours.repeat(tile, axis=0).repeat(tile, axis=1)
    if tile >= 8:
        image[::tile] = image[:, ::tile] = WALL
    top, left = np.argwhere(is_open)[current] * tile
    offset = np.arange(tile) - (tile - 1) / 2
    disc = np.hypot(offset[:, None], offset) <= max(0.3 * tile, 1)
    image[top : top + tile, left : left + tile][disc] = AGENT
    return image


def draw_states(worth: NDArray[np.float64], current: int) -> Image:
    """States that have no geometry, laid out in reading order in a square."""
    side = math.ceil(math.sqrt(len(worth)))
    return draw_cells(np.arange(side * side).reshape(side, side) < len(worth), worth, current)
