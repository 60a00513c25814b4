"""Searches: a trial's overhead, what a second core gives, and the CartPole grid beside Stable-Baselines3."""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from harness import print_table, timed_command

import fedrl
from fedrl.runtime.environment import ONE_THREAD

GRID = Path(__file__).parents[1] / "tune_jobs/cartpole_grid.yaml"


def trial_ends(steps: int, trials: int, parallel: int) -> list[tuple[float, float]]:
    """When each trial of a CartPole search ended, and how long it trained."""
    job = {
        "env": {"id": "CartPole-v1"},
        "algorithm": {"name": "dqn", "steps": steps, "hidden": [64, 64], "batch_size": 64},
        "evaluation": {"every": 0, "episodes": 1},
        "search": {"algorithm.lr": {"range": [1e-4, 1e-3]}},
        "tune": {"trials": trials, "parallel": parallel},
        "seeds": 1,
    }
    ends = []
    with tempfile.TemporaryDirectory() as out:
        fedrl.tune(job, out, callback=lambda row: ends.append((time.perf_counter(), row["train_seconds"])))
    return ends


def overhead() -> None:
    ends = trial_ends(1000, 15, parallel=1)
    extra = median(later - earlier - trained for (earlier, _), (later, trained) in pairwise(ends))
    print(f"A trial's overhead on a warm actor: {extra:.2f} s\n")


def scaling() -> None:
    rates = []
    for cores in (1, 2):  # from the end of each actor's first trial, so that start-up is left out
        ends = trial_ends(100_000, 6 * cores, parallel=cores)
        rates.append(5 * cores / (ends[-1][0] - ends[cores - 1][0]))
    print_table(
        ("Trials a minute, one core", "Two cores", "Ratio"),
        [(f"{60 * rates[0]:.1f}", f"{60 * rates[1]:.1f}", f"{rates[1] / rates[0]:.2f}x")],
    )


def sb3_trial(gamma: float, lr: float, updates: int) -> None:
    """The same network, batch and number of updates. Its target network is copied at each step."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    settings = {"batch_size": 32, "learning_starts": 32, "train_freq": 1, "target_update_interval": 1}
    schedule = {"exploration_final_eps": 0.01, "exploration_fraction": min(900 / updates, 1)}
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        lr,
        150_000,
        gamma=gamma,
        policy_kwargs={"net_arch": [24, 24]},
        seed=1000,
        **settings,
        **schedule,
    )
    model.learn(updates + 32)


def grid() -> None:
    with tempfile.TemporaryDirectory() as out:
        _, ours = timed_command("tune", str(GRID), "seed=1000", "seeds=1", "--out", out)
        trials = json.loads(Path(out, "result.json").read_text())["trials"]
    work = [
        (*(trial["values"][f"algorithm.{key}"] for key in ("gamma", "lr")), trial["updates"])
        for trial in trials
    ]
    began = time.perf_counter()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(sb3_trial, *zip(*sorted(work, key=lambda trial: -trial[2]), strict=True)))
    theirs = time.perf_counter() - began
    row = (
        f"{sum(trial[2] for trial in work):,}",
        f"{ours:.1f} s",
        f"{theirs:.0f} s",
        f"{theirs / ours:.1f}x",
    )
    print_table(("Updates", "`fedrl tune`", "Stable-Baselines3", "Ratio"), [row])


def main() -> None:
    parts = {part.__name__: part for part in (overhead, scaling, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    os.environ.update(ONE_THREAD)
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
