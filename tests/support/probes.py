"""Tiny envs with known answers. Name one in a job as `support.probes:Name-v0`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Constant(gym.Env):
    """One state and a reward of 1. With `ends`, the third step terminates; else it is only truncated."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)

    def __init__(self, ends=False, reward=1.0):
        self.ends, self.reward = ends, float(reward)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.reward, self.ends and self.time == 3, False, {}


class Echo(gym.Env):
    """Observations and actions are -1, 0 or 1. Repeating the observation pays 1."""

    observation_space = action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(action == self.state)
        return self._draw(), reward, False, False, {}

    def _draw(self):
        self.state = int(self.np_random.integers(-1, 2))
        return self.state


class Forbidden(gym.Env):
    """Action 0 pays 100 in state 0, where it is valid and ends the episode, and is masked in state 1.

    Episodes start in either state. State 1 leads to itself, where action 1 pays -2 and action 2 pays -1.
    """

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def __init__(self, masks=True):
        self.masks = masks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, self._info()

    def step(self, action):
        assert not (self.masks and self.state == 1 and action == 0)
        return self.state, (100.0, -2.0, -1.0)[action], action == 0, False, self._info()

    def _info(self):
        return {"action_mask": np.array([self.state == 0, 1, 1], np.int8)} if self.masks else {}


gym.register("Constant-v0", Constant, max_episode_steps=3)
gym.register("Echo-v0", Echo, max_episode_steps=10)
gym.register("Forbidden-v0", Forbidden, max_episode_steps=5)
