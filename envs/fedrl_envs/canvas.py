"""Filled shapes on an RGB array, in the coordinates of a scene."""

import math

import numpy as np

from fedrl_envs.drawing import FLOOR, Image

Colour = tuple[int, int, int]


class Canvas:
    """The rectangle from (`left`, `bottom`) to (`right`, `top`), with y upwards and `scale` pixels a unit."""

    def __init__(
        self, left: float, bottom: float, right: float, top: float, scale: float, background: Colour = FLOOR
    ) -> None:
        # Even sides, which video encoders need.
        width, height = (2 * math.ceil(side * scale / 2) for side in (right - left, top - bottom))
        self._x = left + (np.arange(width) + 0.5) / scale
        self._y = top - (np.arange(height) + 0.5) / scale
        self.image: Image = np.full((height, width, 3), background, dtype=np.uint8)

    def box(self, x: float, y: float, length: float, width: float, colour: Colour, angle: float = 0) -> None:
        """A box centred on (x, y), whose length lies `angle` radians anticlockwise from the x axis."""
        radius = math.hypot(length, width) / 2
        rows = np.flatnonzero(np.abs(self._y - y) <= radius)
        columns = np.flatnonzero(np.abs(self._x - x) <= radius)
        dx, dy = self._x[columns] - x, self._y[rows, None] - y
        cos, sin = math.cos(angle), math.sin(angle)
        down, across = np.nonzero(
            (np.abs(dx * cos + dy * sin) <= length / 2) & (np.abs(dy * cos - dx * sin) <= width / 2)
        )
        self.image[rows[down], columns[across]] = colour

    def line(self, x: float, y: float, length: float, width: float, colour: Colour, angle: float = 0) -> None:
        """Like `box`, but starting from (x, y)."""
        middle_x, middle_y = x + length / 2 * math.cos(angle), y + length / 2 * math.sin(angle)
        self.box(middle_x, middle_y, length, width, colour, angle)
