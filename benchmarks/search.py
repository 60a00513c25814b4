"""Searches: a trial's overhead, what a second core gives, and the CartPole grid beside Stable-Baselines3."""

import json
import os
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness import FEDRL, figure, in_turns, measure, print_table, ratio, run_parts, spread
from peers import TORCH, peer_python, side, versions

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
    extra = [1000 * (later - earlier - trained) for (earlier, _), (later, trained) in pairwise(ends)]
    print_table(["A trial's overhead on a warm actor, ms"], [[spread(extra)]])


def scaling(steps: int = 50_000, turns: int = 3) -> None:
    def trials_a_minute(cores: int) -> float:
        """From the end of each actor's first trial, so that start-up is left out."""
        ends = trial_ends(steps, 5 * cores, parallel=cores)
        return 60 * 4 * cores / (ends[-1][0] - ends[cores - 1][0])

    one, two = in_turns({cores: partial(trials_a_minute, cores) for cores in (1, 2)}, turns).values()
    print_table(
        ["Trials a minute, one core", "Two cores", "Ratio"], [[spread(one), spread(two), ratio(two, one)]]
    )


def our_grid(*overrides: str) -> tuple[float, list[tuple[float, float, int]]]:
    """The command's seconds, and each trial's gamma, lr and number of updates."""
    with tempfile.TemporaryDirectory() as out:
        done = measure(*FEDRL, "tune", GRID, "seed=1000", "seeds=1", *overrides, "--out", out, "--json")
    return done.seconds, [
        (trial["values"]["algorithm.gamma"], trial["values"]["algorithm.lr"], trial["updates"])
        for trial in json.loads(done.printed)["trials"]
    ]


def grid(*overrides: str) -> None:
    """The peer takes minutes, and so runs once, between runs of ours."""
    python = peer_python("sb3", "stable-baselines3==2.9.2", TORCH, "gymnasium==1.2.2")
    first, trials = our_grid(*overrides)
    began = time.perf_counter()
    with side(python, "sb3_grid.py") as ask:
        ask(trials=trials)
    theirs = [time.perf_counter() - began]
    ours = [first, *(our_grid(*overrides)[0] for _ in range(2))]
    updates = f"{sum(trial[2] for trial in trials):,}"
    print_table(
        ["Updates", "`fedrl tune`, s", "Stable-Baselines3, s", "Ratio"],
        [[updates, spread(ours), figure(median(theirs)), ratio(theirs, ours)]],
    )
    print(f"With {versions(python, 'stable-baselines3', 'torch')}.")


if __name__ == "__main__":
    os.environ.update(ONE_THREAD)
    run_parts(overhead, scaling, grid)
