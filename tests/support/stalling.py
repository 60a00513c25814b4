"""An env that signals its own process, hangs or exits at a chosen call: `support.stalling:Stalling-v0`."""

import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

calls = Counter()
"""Of all instances in this process, by method."""


class Stalling(gym.Env):
    """Five steps from and to one observation, which is changed in place. Repeating it pays 1.

    The variable STALLING, "METHOD N ACT...", says what the N-th call of a method does. An act is `signal`,
    `hang`, `exit`, or the path of a file to make.
    """

    observation_space, action_space = spaces.MultiDiscrete([2]), spaces.Discrete(2)

    def __init__(self, flavour=0):
        self.shown = np.zeros(1, np.int64)
        self._misbehave("init")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._misbehave("reset")
        self.time = self.shown[0] = 0
        return self.shown, {}

    def step(self, action):
        reward, self.time = float(action == self.shown[0]), self.time + 1
        self.shown[0] = 1 - self.shown[0]
        self._misbehave("step")
        self.shown[0] = self.time < 5 and self.np_random.integers(2)
        return self.shown, reward, self.time == 5, False, {}

    def _misbehave(self, method):
        calls[method] += 1
        plan = os.environ.get("STALLING", "").split()
        for act in plan[2:] if plan[:2] == [method, str(calls[method])] else ():
            if act == "signal":
                signal.raise_signal(signal.SIGTERM)
            elif act == "hang":
                time.sleep(1000)
            elif act == "exit":
                sys.exit(0)
            else:
                Path(act).touch()


gym.register("Stalling-v0", Stalling)
