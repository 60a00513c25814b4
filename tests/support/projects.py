"""A user's project: an env of their own, a module that it imports, and a data file that git ignores."""

import json

ENV = '''
import os
from pathlib import Path

import gymnasium as gym

import fedrl
from prices import read_prices


class Market(gym.Env):
    """One state and one step. Each action pays the price that the file gives it."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def __init__(self, path, label="", witness=None):
        self.prices = read_prices(path)
        if witness:
            Path(witness, f"{os.getpid()}.txt").write_text(f"{fedrl.__file__}\\n{label}")
        if "runtime_resources" in fedrl.__file__ and label == "refuse":
            raise ValueError("the market is closed here")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.prices[action], True, False, {}


gym.register("Market-v0", entry_point=Market)
'''
PRICES = """
from pathlib import Path


def read_prices(path):
    return [float(price) for price in Path(path).read_text().split()]
"""
FEDERATION = {
    "agents": 2,
    "algorithm": {"name": "fast-fedpg", "rounds": 20, "local_steps": 2, "batch_size": 8, "horizon": 2},
    "resources": {"actors": 2},
}


def write_project(folder, job=FEDERATION, data="data/prices.txt", **args):
    """Returns the job file. Action 2 pays best, and pays 1."""
    (folder / data).parent.mkdir(parents=True, exist_ok=True)
    (folder / data).write_text("0 0.25 1")
    (folder / ".gitignore").write_text("data/\n*.txt\nprices.py\n")
    (folder / "market.py").write_text(ENV)
    (folder / "prices.py").write_text(PRICES)
    (folder / "unrelated.py").write_text("PASSWORD = 'not for the cluster'")
    file = folder / "job.yaml"
    file.write_text(json.dumps({"env": {"id": "market:Market-v0", "args": {"path": data, **args}}, **job}))
    return file
