"""Motion, contact and rays in the banana arena, compiled. Nothing here is random.

Angles run anticlockwise from the x axis. The figures are those of Udacity's Unity scene, except the friction,
which is fitted to the top speed that its users report.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]

WALL = 49.5
AGENT_SIDE = 1.0
BANANA_LENGTH, BANANA_WIDTH = 2.90, 1.09
EACH_COLOUR = 30
"""The first this many bananas are yellow, and as many more are blue."""
TICKS, TICK_SECONDS, TICKS_AWAY = 5, 0.02, 32
RAY_ANGLES = tuple(math.radians(degrees - 90) for degrees in (20, 90, 160, 45, 135, 70, 110))
"""From straight ahead."""
RAY_LENGTH, RAY_RADIUS = 50.0, 0.5

FORWARD, BACK, LEFT, RIGHT = range(4)
X, Y, VX, VY, HEADING = range(5)
"""The entries of the agent."""
COS, SIN, AWAY = range(2, 5)
"""The columns of a banana after X and Y: the direction of its length, and the ticks until it is in play."""
YELLOW_HIT, WALL_HIT, BLUE_HIT, NO_HIT, DISTANCE = range(5)
"""The entries that each ray has in the observation."""
OBSERVED = 5 * len(RAY_ANGLES) + 2

_TURN = math.radians(6)
_HALF_SIDE, _HALF_LENGTH, _HALF_WIDTH = AGENT_SIDE / 2, BANANA_LENGTH / 2, BANANA_WIDTH / 2
_BANANA_RADIUS = math.hypot(_HALF_LENGTH, _HALF_WIDTH)
_CONTACT_RANGE = _BANANA_RADIUS + math.hypot(_HALF_SIDE, _HALF_SIDE)


@njit(cache=True)
def advance(agent: Floats, bananas: Floats, action: int, observation: NDArray[np.float32]) -> tuple[int, int]:
    """One step, in place. Returns how many yellow and how many blue bananas it took out of play."""
    yellow = blue = 0
    for _ in range(TICKS):
        _move(agent, action)
        for i in range(len(bananas)):
            if bananas[i, AWAY] > 0:
                bananas[i, AWAY] -= 1
            elif _touches(agent, bananas[i, X], bananas[i, Y], bananas[i, COS], bananas[i, SIN]):
                bananas[i, AWAY] = TICKS_AWAY
                yellow += i < EACH_COLOUR
                blue += i >= EACH_COLOUR
    observe(agent, bananas, observation)
    return yellow, blue


@njit(cache=True)
def observe(agent: Floats, bananas: Floats, observation: NDArray[np.float32]) -> None:
    """Fill `observation` with what each ray meets first, then the rightward and forward velocity."""
    observation[:] = 0
    for ray, angle in enumerate(RAY_ANGLES):
        dx, dy = math.cos(agent[HEADING] + angle), math.sin(agent[HEADING] + angle)
        nearest, hit = min(_to_wall(agent[X], dx), _to_wall(agent[Y], dy)), WALL_HIT
        for i in range(len(bananas)):
            x, y = agent[X] - bananas[i, X], agent[Y] - bananas[i, Y]
            if abs(x * dy - y * dx) > _BANANA_RADIUS + RAY_RADIUS or bananas[i, AWAY] > 0:
                continue
            cos, sin = bananas[i, COS], bananas[i, SIN]
            distance = _to_banana(_in_frame(x, y, cos, sin), _in_frame(dx, dy, cos, sin))
            if distance < nearest:
                nearest, hit = distance, YELLOW_HIT if i < EACH_COLOUR else BLUE_HIT
        if nearest > RAY_LENGTH:
            nearest, hit = 0.0, NO_HIT
        observation[5 * ray + hit] = 1
        observation[5 * ray + DISTANCE] = nearest / RAY_LENGTH
    forward, leftward = _in_frame(agent[VX], agent[VY], math.cos(agent[HEADING]), math.sin(agent[HEADING]))
    observation[-2], observation[-1] = -leftward, forward


@njit(cache=True)
def weigh_by_nearness(observation: NDArray[np.float32]) -> None:
    """Scale each ray's hit by the share of the ray that lies beyond it."""
    for ray in range(len(RAY_ANGLES)):
        for hit in (YELLOW_HIT, WALL_HIT, BLUE_HIT):
            observation[5 * ray + hit] *= 1 - observation[5 * ray + DISTANCE]


@njit(cache=True)
def _move(agent: Floats, action: int) -> None:
    """One tick."""
    agent[HEADING] += _TURN * ((action == LEFT) - (action == RIGHT))
    cos, sin = math.cos(agent[HEADING]), math.sin(agent[HEADING])
    brake = 0.85 if agent[VX] ** 2 + agent[VY] ** 2 > 5**2 else 1.0
    push = 2.0 * ((action == FORWARD) - (action == BACK))
    vx, vy = 0.99 * (brake * agent[VX] + push * cos), 0.99 * (brake * agent[VY] + push * sin)
    speed = math.sqrt(vx**2 + vy**2)
    kept = 1 - 0.2 / speed if speed > 0.2 else 0.0
    limit = WALL - _HALF_SIDE * (abs(cos) + abs(sin))
    agent[X], agent[VX] = _slide(agent[X], kept * vx, limit)
    agent[Y], agent[VY] = _slide(agent[Y], kept * vy, limit)


@njit(cache=True)
def _slide(position: float, velocity: float, limit: float) -> tuple[float, float]:
    """A tick along one axis. A wall takes away the velocity into it."""
    position += TICK_SECONDS * velocity
    if abs(position) <= limit:
        return position, velocity
    return math.copysign(limit, position), 0.0 if position * velocity > 0 else velocity


@njit(cache=True, inline="always")
def _touches(agent: Floats, x: float, y: float, cos: float, sin: float) -> bool:
    """Two boxes overlap unless the direction of one of their sides separates them."""
    x, y = x - agent[X], y - agent[Y]
    if x**2 + y**2 > _CONTACT_RANGE**2:
        return False
    facing_x, facing_y = math.cos(agent[HEADING]), math.sin(agent[HEADING])
    ahead, aside = _in_frame(x, y, facing_x, facing_y)
    along, across = _in_frame(x, y, cos, sin)
    parallel, skew = _in_frame(facing_x, facing_y, cos, sin)
    parallel, skew = abs(parallel), abs(skew)
    return bool(
        abs(along) <= _HALF_LENGTH + _HALF_SIDE * (parallel + skew)
        and abs(across) <= _HALF_WIDTH + _HALF_SIDE * (parallel + skew)
        and abs(ahead) <= _HALF_SIDE + _HALF_LENGTH * parallel + _HALF_WIDTH * skew
        and abs(aside) <= _HALF_SIDE + _HALF_LENGTH * skew + _HALF_WIDTH * parallel
    )


@njit(cache=True)
def _to_wall(position: float, direction: float) -> float:
    if direction == 0:
        return math.inf
    return max((math.copysign(WALL - RAY_RADIUS, direction) - position) / direction, 0.0)


@njit(cache=True)
def _to_banana(start: tuple[float, float], direction: tuple[float, float]) -> float:
    """How far the swept circle goes, in the banana's frame, or infinity.

    Its centre meets the banana grown by the radius: two crossed boxes, and a disc on each corner.
    """
    (x, y), (dx, dy) = start, direction
    nearest = math.inf
    for grow_x, grow_y in ((RAY_RADIUS, 0.0), (0.0, RAY_RADIUS)):
        enter_x, leave_x = _crossing(x, dx, _HALF_LENGTH + grow_x)
        enter_y, leave_y = _crossing(y, dy, _HALF_WIDTH + grow_y)
        enter = max(enter_x, enter_y, 0.0)
        if enter <= min(leave_x, leave_y):
            nearest = min(nearest, enter)
    for corner_x in (-_HALF_LENGTH, _HALF_LENGTH):
        for corner_y in (-_HALF_WIDTH, _HALF_WIDTH):
            ahead, aside = _in_frame(corner_x - x, corner_y - y, dx, dy)
            if abs(aside) <= RAY_RADIUS:
                half_chord = math.sqrt(RAY_RADIUS**2 - aside**2)
                if ahead + half_chord >= 0:
                    nearest = min(nearest, max(ahead - half_chord, 0.0))
    return nearest


@njit(cache=True)
def _crossing(position: float, direction: float, half: float) -> tuple[float, float]:
    """Where a line enters and leaves the strip from -`half` to `half`."""
    if direction == 0:
        return (-math.inf, math.inf) if abs(position) <= half else (math.inf, -math.inf)
    edge = math.copysign(half, direction)
    return (-edge - position) / direction, (edge - position) / direction


@njit(cache=True)
def _in_frame(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    """The parts of (x, y) along the unit vector (cos, sin), and to its left."""
    return x * cos + y * sin, y * cos - x * sin
