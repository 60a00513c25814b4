"""Tiny envs with known answers. Name one in a job as `support.probes:Name-v0`."""

import os
import time
from pathlib import Path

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


class Reusing(gym.Env):
    """Counts its steps in one array, which it returns each time."""

    observation_space, action_space = spaces.Box(0, 100, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, 0.0, False, False, {}


class Cue(gym.Env):
    """One step, which pays 1 for the action that one part of a nested observation names.

    `part` picks that part, and "none" hides the cue.
    """

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        box=spaces.Box(1000, 1001, (2, 2)),
        pair=spaces.Tuple([spaces.MultiDiscrete([3, 2], start=[5, -1]), spaces.MultiBinary(2)]),
    )

    def __init__(self, part="box"):
        self.part = part

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cues = dict(
            zip(("box", "discrete", "binary", "none"), self.np_random.integers(2, size=4), strict=True)
        )
        self.cue = cues[self.part]
        pair = np.array([7, cues["discrete"] - 1]), np.array([0, cues["binary"]], np.int8)
        self.observation = {"box": np.full((2, 2), 1000 + cues["box"], np.float32), "pair": pair}
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.cue), True, False, {}


class Picture(gym.Env):
    """One step, which pays 1 for naming the bright channel of an image."""

    observation_space, action_space = spaces.Box(0, 255, (3, 6, 6), np.uint8), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(3)
        self.image = self.np_random.integers(100, size=(3, 6, 6), dtype=np.uint8)
        self.image[self.cue] += 100
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.cue), True, False, {}


def convolution(input_shape, outputs, channels=4):
    from torch import nn

    return nn.Sequential(
        nn.Conv2d(input_shape[0], channels, 6),
        nn.BatchNorm2d(channels),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(channels, outputs),
    )


class Fragile(Constant):
    """It pays `reward`, or fails in its first step. Each step is noted in the file `diary`."""

    def __init__(self, reward=1.0, fault=None, diary=None, pause=0.0):
        super().__init__(reward=reward)
        self.fault, self.diary, self.pause = fault, diary, pause

    def step(self, action):
        if self.diary:
            with Path(self.diary).open("a") as diary:
                diary.write(f"{self.reward}\n")
        if self.fault == "exit":
            os._exit(1)
        if self.fault == "raise":
            raise KeyError("=boom")
        time.sleep(self.pause)
        return super().step(action)


gym.register("Fragile-v0", Fragile, max_episode_steps=3)
gym.register("Reusing-v0", Reusing, max_episode_steps=5)
gym.register("Cue-v0", Cue)
gym.register("Picture-v0", Picture)
gym.register("Constant-v0", Constant, max_episode_steps=3)
gym.register("Echo-v0", Echo, max_episode_steps=10)
gym.register("Forbidden-v0", Forbidden, max_episode_steps=5)


def prefers(observation, action, next_observation, reward, wanted, pay=1.0):
    return pay * (action == wanted)


def moved(observation, action, next_observation, reward, info):
    return float(next_observation[0] - observation[0]) + len(info)


def troubled(observation, action, next_observation, reward, flag, trouble):
    """Pays for action 0. While the file `flag` exists it hangs, raises, or removes the file and crashes."""
    if trouble == "nan":
        return float("nan")
    while trouble == "hang" and Path(flag).exists():
        time.sleep(0.05)
    if trouble == "crash" and Path(flag).exists():
        Path(flag).unlink()
        os._exit(1)
    if trouble == "raise" and Path(flag).exists():
        raise ConnectionResetError("its own trouble")
    return float(action == 0)


def linear(input_shape, outputs):
    from torch import nn

    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(input_shape)), outputs))


def spikes(observation, action, next_observation, reward, flag, size, calls=[]):  # noqa: B006
    """Pays `size` once, in its hundredth call while the file `flag` exists."""
    if Path(flag).exists():
        calls.append(flag)
        if calls.count(flag) == 100:
            Path(flag).unlink()
            return size
    return reward
