"""The banana arena from above, as an RGB array."""

import math

import numpy as np
from numpy.typing import NDArray

from fedrl_envs import banana_physics as physics
from fedrl_envs.canvas import Canvas
from fedrl_envs.drawing import AGENT, FAINT, FLOOR, LOSS, WALL, Image

_YELLOW = (226, 178, 16)


def draw_arena(agent: physics.Floats, bananas: physics.Floats, observation: NDArray[np.float32]) -> Image:
    """The bananas in play, and the agent in red with its rays as far as they went."""
    edge = physics.WALL + 1.5
    canvas = Canvas(-edge, -edge, edge, edge, scale=5, background=WALL)
    canvas.box(0, 0, 2 * physics.WALL, 2 * physics.WALL, FLOOR)
    x, y, heading = agent[[physics.X, physics.Y, physics.HEADING]]
    for angle, ray in zip(physics.RAY_ANGLES, observation[:-2].reshape(-1, 5), strict=True):
        share = 1.0 if ray[physics.NO_HIT] else ray[physics.DISTANCE]
        canvas.line(x, y, share * physics.RAY_LENGTH, 0.25, FAINT, heading + angle)
    for i, (*centre, cos, sin, away) in enumerate(bananas):
        if not away:
            colour = _YELLOW if i < physics.EACH_COLOUR else AGENT
            angle = math.atan2(sin, cos)
            canvas.box(centre[0], centre[1], physics.BANANA_LENGTH, physics.BANANA_WIDTH, colour, angle)
    canvas.box(x, y, physics.AGENT_SIDE, physics.AGENT_SIDE, LOSS, heading)
    canvas.line(x, y, 2, 0.3, LOSS, heading)
    return canvas.image
