"""Planning and Q-learning from the job to the report, on models of 10,000 states and of 100,000."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from harness import fedrl_train, figure, pin_to_one_core, print_table, run_parts

import fedrl
from fedrl_envs.mdp import MDP
from fedrl_envs.random_mdp import RandomMDPEnv

SIZES = (10_000, 100_000)
MODEL_SEED = 102
STEPS_A_STATE = 500

Env = dict[str, Any]


def _random(states: int, actions: int = 4, branching: int = 5, seed: int = MODEL_SEED) -> Env:
    arguments = {"states": states, "actions": actions, "branching": branching, "model_seed": seed}
    return {"id": "fedrl/RandomMDP-v0", "args": arguments}


def _grid(height: int, width: int) -> Env:
    """The goal is off centre, so that no one direction leads to it."""
    rows = ["." * width] * height
    rows[height // 3] = "G".rjust(2 * width // 3, ".").ljust(width, ".")
    return {"id": "fedrl/GridWorld-v0", "args": {"map": rows, "slip": 0.2}}


def _model(states: int) -> MDP:
    return RandomMDPEnv(**_random(states)["args"]).model


def _csv(folder: str, states: int) -> Env:
    """Twenty rows a state, with all the digits of each number."""
    model, path = _model(states), Path(folder, f"{states}.csv")
    pairs, successors = model.rows.nonzero()
    columns = (*np.divmod(pairs, model.actions), successors, model.rows.data, model.rewards.ravel()[pairs])
    with path.open("w") as file:
        file.write("state,action,next_state,probability,reward\n")
        file.writelines(map("{},{},{},{},{}\n".format, *(column.tolist() for column in columns)))
    return {"id": "fedrl/Tabular-v0", "args": {"path": str(path)}}


def _npz(folder: str, states: int) -> Env:
    """The array is dense, so it is the entries that grow tenfold, and there are fewer states."""
    model, path = _model(isqrt(100 * states)), Path(folder, f"{states}.npz")
    np.savez(path, transitions=model.rows.toarray()[model.row_of], rewards=model.rewards)
    return {"id": "fedrl/Tabular-v0", "args": {"path": str(path)}}


def _job(name: str, gamma: float, env: Env, states: int) -> dict[str, Any]:
    budget = {"steps": STEPS_A_STATE * states} if name == "q-learning" else {}
    return {"env": env, "algorithm": {"name": name, "gamma": gamma, **budget}}


def _row(case: str, runs: list[tuple[float, ...]]) -> list[str]:
    """Each run begins with its seconds."""
    return [case, *(figure(cost) for run in runs for cost in run), f"{runs[1][0] / runs[0][0]:.1f}x"]


def _header(*costs: str) -> list[str]:
    return ["Case", *costs, *(f"{cost} at 10x" for cost in costs), "Growth in time"]


def commands() -> None:
    """The whole of `fedrl train`."""

    def square(states: int) -> Env:
        return _grid(isqrt(states), isqrt(states))

    def costs(name: str, gamma: float, env: Callable[[int], Env], states: int) -> tuple[float, ...]:
        run = fedrl_train(_job(name, gamma, env(states), states))
        return run["wall_seconds"], run["train_seconds"], run["peak_mb"]

    with tempfile.TemporaryDirectory() as folder:
        cases: list[tuple[str, str, float, Callable[[int], Env]]] = [
            ("random, 4 actions", "value-iteration", 0.99, _random),
            ("random, 4 actions", "policy-iteration", 0.99, _random),
            ("random, 4 actions", "q-learning", 0.99, _random),
            ("random, 64 actions", "policy-iteration", 0.99, partial(_random, actions=64, branching=2)),
            ("random, one successor", "value-iteration", 0.999, partial(_random, branching=1)),
            ("square grid", "value-iteration", 0.999, square),
            ("square grid", "policy-iteration", 0.999, square),
            ("square grid", "q-learning", 0.999, square),
            ("corridor", "policy-iteration", 0.999, partial(_grid, 1)),
            (".csv, 20 rows a state", "policy-iteration", 0.99, partial(_csv, folder)),
            (".npz, 1,000 and 3,162 states", "policy-iteration", 0.99, partial(_npz, folder)),
        ]
        for name in ("policy-iteration", "q-learning"):  # compiles
            fedrl_train(_job(name, 0.999, square(900), 900))
        rows = (
            _row(f"{name}, gamma {gamma}: {case}", [costs(name, gamma, env, states) for states in SIZES])
            for case, name, gamma, env in cases
        )
        print_table(_header("Seconds", "Training seconds", "Peak MB"), rows)


def calls() -> None:
    """`fedrl.train` in a process that has trained before. Each model is new, and so is made again."""

    def costs(name: str, states: int, seed: int) -> tuple[float, ...]:
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            result = fedrl.train(_job(name, 0.99, _random(states, seed=seed), states), out)
            return time.perf_counter() - began, result.train_seconds

    rows = []
    for seed, name in enumerate(("value-iteration", "policy-iteration", "q-learning"), MODEL_SEED):
        costs(name, 1000, seed)
        rows.append(_row(f"`fedrl.train`, {name}", [costs(name, states, seed) for states in SIZES]))
    print_table(_header("Seconds", "Training seconds"), rows)


if __name__ == "__main__":
    pin_to_one_core()
    run_parts(commands, calls)
