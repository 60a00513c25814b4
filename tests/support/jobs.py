"""Small jobs, and ways to run and read them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

FEDRL = [sys.executable, "-m", "fedrl"]
EXAMPLE = Path(__file__).parents[2] / "examples/own_algorithm"


def job(env, name, args=None, **algorithm):
    return {"env": {"id": env, "args": args or {}}, "algorithm": {"name": name, **algorithm}}


def bandit_job(folder, rewards, weights=None, **algorithm):
    """A federation on one state, with an agent for each row of `rewards`."""
    agents = []
    for index, row in enumerate(rewards):
        path = folder / f"site-{index}.npz"
        np.savez(path, transitions=np.ones((1, len(row), 1)), rewards=np.array([row], float))
        agents.append({"args": {"path": str(path)}, "weight": weights[index] if weights else 1})
    return {
        "env": {"id": "fedrl/Tabular-v0"},
        "agents": agents,
        "algorithm": {"name": "fast-fedpg", **algorithm},
        "resources": {"actors": 0},
    }


def random_job(agents=4, args=None, **algorithm):
    return {
        "env": {"id": "fedrl/RandomMDP-v0", "args": args or {}},
        "agents": agents,
        "algorithm": {"name": "fast-fedpg", "gamma": 0.9, **algorithm},
        "resources": {"actors": 0},
    }


def write_job(folder, job):
    path = folder / "job.yaml"
    path.write_text(json.dumps(job))
    return path


def command(*arguments, **options):
    return subprocess.run([*FEDRL, *map(str, arguments)], capture_output=True, text=True, **options)


def policy_bytes(directory):
    return (directory / "policy.safetensors").read_bytes()


def metrics(directory):
    return [json.loads(line) for line in (directory / "metrics.jsonl").read_text().splitlines()]


def result_of(directory):
    return json.loads((directory / "result.json").read_text())


def federation(env, agents, args=None, **algorithm):
    return {
        **job(env, **{"name": "fast-fedpg", **algorithm}, args=args),
        "agents": agents,
        "resources": {"actors": 0},
    }


def rewarded(function, **args):
    """An agent with one of the reward functions in `support.probes`."""
    return {"reward": {"function": f"support.probes:{function}", "args": args}}
