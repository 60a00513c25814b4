"""Envs with the habits of other libraries."""

import random
import sys

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary


class Shop(gym.Env):
    """Four steps. Shelf `time % 3` is locked and would pay 9, and the next one pays 1. The best is 4.

    The mask is given `where` ("entry", "nested", "info", "late", "method" or "attribute"), under `name`.
    """

    action_space = Discrete(3)

    def __init__(self, where="info", name="action_mask"):
        self.where, self.name = where, name
        self.observation_space = self._shown(Discrete(5), MultiBinary(3), Dict)
        if where == "method":
            setattr(self, name, self._open)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self._outcome()

    def step(self, action):
        reward = [9.0, 1.0, 0.0][(action - self.time) % 3]
        self.time += 1
        observation, info = self._outcome()
        return observation, reward, self.time == 4, False, info

    def _open(self):
        return np.arange(3) != self.time % 3

    def _shown(self, time, mask, holder=dict):
        if self.where == "nested":
            return holder(time=time, extra=holder({self.name: mask}))
        return holder({"time": time, self.name: mask}) if self.where == "entry" else time

    def _outcome(self):
        if self.where == "attribute":
            setattr(self, self.name, self._open())
        told = self.where == "info" or (self.where == "late" and self.time)
        return self._shown(self.time, self._open()), {self.name: self._open()} if told else {}


def global_draw(library):
    if library == "torch":
        import torch

        return torch.rand(()).item()
    return {"numpy": np.random.normal, "random": lambda: random.gauss(0, 1)}[library]()


class Weather(gym.Env):
    """Seven steps, with a climate that the constructor draws and days that `step` draws, all globally."""

    observation_space, action_space = Discrete(2), Discrete(2)

    def __init__(self, library="numpy"):
        self.library, self.climate = library, global_draw(library)

    def reset(self, *, seed=None, options=None):
        self.time = self.wet = 0
        return 0, {}

    def step(self, action):
        reward = (action == self.wet) + self.climate + 0.1 * global_draw(self.library)
        self.time, self.wet = self.time + 1, int(global_draw(self.library) > 0.3) * (self.time % 2)
        if self.time == 3:  # an odd number of draws, so that a spare normal one is kept between steps
            global_draw(self.library)
        return self.wet, reward, self.time == 7, False, {}


class Lease(gym.Env):
    """Each step pays 1, and after `length` steps the episode ends with a bill of twice that."""

    observation_space, action_space = Discrete(1), Discrete(1)

    def __init__(self, length=None):
        self.length, self.steps = length, 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        ends = self.time == self.length
        return 0, 1 - 2 * self.time * ends, ends, False, {}


class Gauge(gym.Env):
    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(70, 5, 1).astype(np.float32), {}

    def step(self, action):
        return self.np_random.normal(70, 5, 1).astype(np.float32), 1.0, False, False, {}


class Brittle(Lease):
    def __init__(self, call="step", exits=False):
        super().__init__(5)
        self.call, self.exits = call, exits

    def reset(self, *, seed=None, options=None):
        self._break("reset", True)
        return super().reset()

    def step(self, action):
        self._break("step", self.time == 2)
        return super().step(action)

    def action_masks(self):
        self._break("mask", self.time == 2)
        return [True]

    def _break(self, call, now):
        if now and call == self.call:
            raise SystemExit(0) if self.exits else KeyError("price")


def quits(observation, action, next_observation, reward):
    return reward if reward > 0 else sys.exit(0)


for env in (Shop, Weather, Lease, Brittle):
    gym.register(f"{env.__name__}-v0", env)
gym.register("WrappedShop-v0", lambda **args: gym.Wrapper(gym.wrappers.TimeLimit(Shop(**args), 9)))
gym.register("Normalized-v0", lambda: gym.wrappers.NormalizeObservation(Gauge()), max_episode_steps=5)
