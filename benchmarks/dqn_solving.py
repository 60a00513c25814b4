"""The whole command's time to solve CartPole-v1, beside the other libraries, on one core.

All stop as the `cartpole` preset does, and play fresh episodes with their best policy. The peers' settings
were chosen on seeds below 100. JAX keeps its compiled code between runs, as Numba does.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from dqn_peers import installed, started
from harness import fedrl_train, figure, pin_to_one_core, print_table, ratio

from fedrl.job.load import load_job

SEEDS = range(1000, 1010)
SOLVED = 475
PRESET = load_job("cartpole")
GOAL = {**PRESET.evaluation.model_dump(), "target": PRESET.stop.eval_return}

ZOO = {
    "steps": 50_000,
    "hidden": [256, 256],
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
}
"""RL Baselines3 Zoo's settings for this env."""
LIKE_OURS = {
    "steps": 100_000,
    "hidden": [64, 64],
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 100_000,
    "learning_starts": 500,
    "n_steps": 10,
    "target_update_interval": 80,
    "train_freq": 80,
    "gradient_steps": 20,
    "exploration_fraction": 0.03,
    "exploration_final_eps": 0.2,
}
REJAX = {
    "steps": 200_000,
    "hidden": [64, 64],
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 10_000,
    "fill_buffer": 1000,
    "num_envs": 4,
    "target_update_freq": 80,
    "polyak": 0.0,
    "exploration_fraction": 0.015,
    "eps_end": 0.2,
}
STOCK = ("algorithm.name=rllib-dqn", "algorithm.n_step=3", "algorithm.steps=30000")

Result = dict[str, Any]


def peer(name: str, settings: Result, seed: int) -> Result:
    began = time.perf_counter()
    with started(name, "solve") as solve:
        result = solve(seed=seed, goal=GOAL, **settings)
    return {
        **result,
        "wall_seconds": time.perf_counter() - began,
        "cut": result["env_steps"] >= settings["steps"],
    }


def command(overrides: tuple[str, ...], seed: int) -> Result:
    result = fedrl_train("cartpole", *overrides, f"seed={seed}")
    return {**result, "cut": result["stopped_by"] == "budget"}


SIDES: dict[str, tuple[Callable[[int], Result], int]] = {
    "`fedrl train cartpole`": (partial(command, ()), 10),
    "Stable-Baselines3, RL Zoo's settings": (partial(peer, "sb3", ZOO), 10),
    "Stable-Baselines3, settings like ours": (partial(peer, "sb3", LIKE_OURS), 10),
    "SBX, settings like ours": (partial(peer, "sbx", LIKE_OURS), 10),
    "rejax, tuned": (partial(peer, "rejax", REJAX), 10),
    "Stock RLlib, our settings with `n_step: 3`": (partial(command, STOCK), 2),
}
"""With the number of seeds."""


def main() -> None:
    peers = installed()
    pin_to_one_core()
    runs: dict[str, list[Result]] = {label: [] for label in SIDES}
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(JAX_COMPILATION_CACHE_DIR=cache, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
        fedrl_train("cartpole"), peer("sbx", LIKE_OURS, 0), peer("rejax", REJAX, 0)  # these fill the caches
        for number, seed in enumerate(SEEDS):
            for label, (solve, seeds) in SIDES.items():
                if number < seeds:
                    runs[label].append(solve(seed))
    rows, ours = [], [run["wall_seconds"] for run in next(iter(runs.values()))]
    for label, results in runs.items():
        seconds, steps, returns = (
            [run[key] for run in results] for key in ("wall_seconds", "env_steps", "eval_return")
        )
        times = (
            figure(median(seconds)),
            f"{figure(min(seconds))} to {figure(max(seconds))}",
            ratio(seconds, ours),
        )
        solved = f"{sum(score >= SOLVED for score in returns)} of {len(returns)}"
        cut = sum(run["cut"] for run in results)
        rows.append([label, *times, figure(median(steps)), f"{cut} of {len(results)}", solved])
    print_table(
        [
            "",
            "Median seconds",
            "Range",
            "Against ours",
            "Median steps",
            "Ran out of steps",
            f"Scored {SOLVED}",
        ],
        rows,
    )
    print(peers)


if __name__ == "__main__":
    main()
