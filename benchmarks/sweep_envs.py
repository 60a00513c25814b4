"""A user's env and network for the sweeps: images, and a mask that changes nothing."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class Images(gym.Env[Any, int]):
    """Stacks of noise, which cost almost nothing to make."""

    def __init__(self, side: int) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (4, side, side), np.uint8)
        self.action_space = gym.spaces.Discrete(4)
        self._frames = np.random.default_rng(0).integers(256, size=(64, 4, side, side), dtype=np.uint8)
        self._frame = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._frame = (seed or 0) % 64
        return self._frames[self._frame], {}

    def step(self, action: int) -> Any:
        reward, self._frame = float(action == self._frame % 4), (5 * self._frame + action) % 64
        return self._frames[self._frame], reward, False, False, {}


class MaskedCartPole(CartPoleEnv):
    INFO: Any = {"action_mask": np.ones(2, np.int8)}  # noqa: RUF012

    def step(self, action: int) -> Any:
        return *super().step(action)[:4], self.INFO


def convolutions(shape: tuple[int, int, int], outputs: int) -> Any:
    """The network of Mnih et al. (2013)."""
    from torch import nn

    layers = nn.Conv2d(shape[0], 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.LazyLinear(256), nn.ReLU(), nn.Linear(256, outputs))


gym.register("Images-v0", Images, max_episode_steps=100)
gym.register("MaskedCartPole-v0", MaskedCartPole, max_episode_steps=500)
