"""What the replay says about the sizes of a Q-network's inputs and outputs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.replay import NO_STEP, Replay
from fedrl.compiling import lean
from fedrl.core.features import Features

RETURN_SIZE = 4.0
"""Of a typical return, as the network sees it."""
REWARD_LIMIT = 120.0
"""In units. A larger reward is clipped, until `_REPEATS` of them raise the unit."""
_REPEATS = 3
_RARE = 0.2  # of the steps
_SAMPLE, _LEAST_SAMPLE = 1024, 128  # observations. Wide ones, as images are, make it smaller.


def sample_observations(replay: Replay, features: Features, new: int, key: np.uint64) -> NDArray[Any]:
    """Some of the replay's, with those of the `new` newest in which a column of scale 0 has changed."""
    stored = replay.observations[: replay.size]
    size = min(max(_SAMPLE**2 // stored.shape[1], _LEAST_SAMPLE), _SAMPLE)
    if len(stored) <= size:
        return stored
    rng = np.random.default_rng([int(key), replay.written])
    slots = rng.integers(len(stored), size=size)
    if (asleep := features.scale == 0).any():
        recent = (replay.newest - np.arange(min(new, len(stored)))) % replay.capacity
        changed = recent[((stored[recent] != stored[slots[0]]) & asleep).any(axis=1)]
        slots = np.append(slots, rng.permutation(changed)[: size // 4])
    return stored[slots]


def reward_units(replay: Replay, gamma: float) -> tuple[float, float]:
    """The unit that suits the rewards, and the least that their largest needs. Both are 0 with no rewards.

    Huber's loss all but ignores a rare error of many units, so where rewards are rare, one is a whole unit.
    """
    rewards = replay.rewards[: replay.size][replay.step_types[: replay.size] != NO_STEP]
    sizes = np.abs(rewards[rewards != 0])
    if not len(sizes):
        return 0.0, 0.0
    rank = max(len(sizes) - _REPEATS, 0)
    largest = float(np.partition(sizes, rank)[rank])
    typical = _typical_return(replay.rewards, replay.step_types, replay.newest, replay.size, gamma, largest)
    least = largest if len(sizes) < _RARE * len(rewards) else largest / RETURN_SIZE
    return max(typical / RETURN_SIZE, least), least


@lean
def _typical_return(
    rewards: Any, step_types: Any, newest: int, size: int, gamma: float, limit: float
) -> float:
    """The root mean square of the steps' discounted rewards-to-go."""
    to_go = squares = steps = 0.0
    for slot in range(newest, newest - size, -1):
        step = step_types[slot] != NO_STEP
        to_go = min(max(rewards[slot], -limit), limit) + gamma * to_go if step else 0.0
        squares, steps = squares + to_go * to_go, steps + step
    return math.sqrt(squares / steps)
