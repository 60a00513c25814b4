"""What the environments share: rendering, and a cheap check of the action."""

import operator
from typing import Any

import gymnasium as gym

from fedrl_envs.arguments import one_of
from fedrl_envs.drawing import Image


class DrawnEnv(gym.Env[Any, Any]):
    """An env that renders the picture from `_draw` as `rgb_array`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        one_of("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        self.render_mode = render_mode

    def render(self) -> Any:
        return self._draw() if self.render_mode == "rgb_array" else None

    def _draw(self) -> Image:
        raise NotImplementedError


def action_index(action: Any, count: int) -> int:
    """`action` as an int below `count`, or a ValueError. `Discrete.contains` costs many times more."""
    try:
        index = operator.index(action)
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise ValueError(f"action {action!r} is not in Discrete({count})")
    return index
