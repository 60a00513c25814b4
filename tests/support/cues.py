"""Envs for the federations' tests of scaling and of the reported score."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Signal(gym.Env):
    """Eight steps, each of which pays 1 for telling the sign of one of three numbers. Chance earns 4.

    The env shows `factor * number + offset`, and declares the bounds `low` and `high`.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, factor=1.0, offset=0.0, low=-np.inf, high=np.inf, hidden=False):
        self.factor, self.offset, self.hidden = np.array(factor, float), np.array(offset, float), hidden
        self.observation_space = spaces.Box(
            *(np.broadcast_to(np.array(end, float), 3) for end in (low, high)), dtype=float
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        paid = float(action == (self.numbers[0] > 0))
        return self.draw(), paid, False, False, {}

    def draw(self):
        self.numbers = self.np_random.choice([-1, 1], 3) * self.np_random.uniform(0.3, 1, 3)
        return self.factor * np.where([self.hidden, 0, 0], 0, self.numbers) + self.offset


class Codes(Signal):
    """The sign is the code of one cell in a grid of bytes."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (5, 5, 2), np.uint8)

    def draw(self):
        grid = np.full((5, 5, 2), 3, np.uint8)
        grid[1, 4, 1] += super().draw()[0] > 0
        return grid


class Gate(Signal):
    """Ten paid steps of action 1 in a row open the game of `Signal`. Until then it shows
    `early` times as much."""

    def __init__(self, early=0.0, **args):
        super().__init__(**args)
        self.early = early

    def reset(self, *, seed=None, options=None):
        self.pushes = 0
        return self.early * super().reset(seed=seed)[0], {}

    def step(self, action):
        if self.pushes >= 10:
            return super().step(action)
        self.pushes += 1
        return self.draw() * (1 if self.pushes == 10 else self.early), 0.3 * action, action == 0, False, {}


class Sensor(Signal):
    """The number is `missing` once in 20, or has one early `glitch`."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.draws = fault, 0

    def draw(self):
        shown = super().draw()
        self.draws += 1
        if self.np_random.random() < 0.05 if self.fault == "missing" else self.draws == 3:
            shown[0] = -999 if self.fault == "missing" else 1e12
        return shown


class Clock(Signal):
    """The third number is a timestamp that no reset puts back. One that `stops` carries the cue."""

    def __init__(self, stops=None):
        super().__init__()
        self.stops, self.draws = stops, 0

    def draw(self):
        shown = super().draw()
        self.draws += 1
        shown[2] = 1.7e9 + 60 * min(self.draws, self.stops or np.inf)
        return np.array([0, 0, shown[2] + 60 * shown[0]]) if self.stops else shown


class Lock(gym.Env):
    """Each try costs 1 until the agent's own `key` is tried. With two keys, a coin does best."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, key=0):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, -1.0, action == self.key, False, {}


gym.register("Signal-v0", Signal, max_episode_steps=8)
gym.register("Codes-v0", Codes, max_episode_steps=8)
gym.register("Gate-v0", Gate, max_episode_steps=18)
gym.register("Sensor-v0", Sensor, max_episode_steps=8)
gym.register("Clock-v0", Clock, max_episode_steps=8)
gym.register("Lock-v0", Lock, max_episode_steps=60)
