"""The time to recover from 100 random faults, what they cost, and the share of time that checkpoints take.

python benchmarks/faults.py [recovery] [checkpoints] [--seed N]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import print_table

import fedrl
from fedrl.runs.run import Run
from fedrl.runtime.environment import exported
from fedrl.runtime.local import LocalCluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import faults

FEDERATION_FAULTS = ["agent"] * 46 + ["server"] * 44 + ["node"] * 7
DQN_KILLS = 3

BRIEFLY = ["stop.seconds=22", "evaluation.every=0"]
CHECKPOINTED: dict[str, tuple[Any, list[str]]] = {
    "Demo federation": ("demo", [*BRIEFLY, "algorithm.rounds=1e8"]),
    "DQN on CartPole, default replay, full": (
        {"env": {"id": "CartPole-v1"}, "algorithm": {"name": "dqn"}},
        [*BRIEFLY, "algorithm.steps=1e8"],
    ),
    "DQN on Banana, replay of 1e6, filled": (
        "banana",
        ["evaluation.every=0", "algorithm.buffer_size=1e6", "algorithm.steps=1.2e6"],
    ),
}


def recovery(seed: int) -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        with LocalCluster(workers=2) as nodes, exported(nodes.variables):
            federation = faults.disturb_federation(nodes, Path(one), FEDERATION_FAULTS, seed)
        dqn = faults.disturb_dqn(Path(other), DQN_KILLS, seed)
    rows = []
    for name, outcome in (("federation", federation), ("DQN", dqn)):
        for kind in sorted({fault for fault, _ in outcome.recoveries}):
            seconds = [took for fault, took in outcome.recoveries if fault == kind]
            figures = f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"
            lost = ", ".join(outcome.differences) or "nothing"
            rows.append([f"{name}: {kind}", len(seconds), *figures, sum(s >= 10 for s in seconds), lost])
    print_table(["Killed", "Faults", "Median s", "Longest s", "Over 10 s", "Differs from undisturbed"], rows)


def checkpoint_cost(job: Any, overrides: list[str]) -> list[object]:
    save, seconds = Run.save, []

    def timed(run: Run, concluding: bool = False) -> None:
        began = time.perf_counter()
        save(run, concluding)
        seconds.append(time.perf_counter() - began)

    with tempfile.TemporaryDirectory() as folder, patch.object(Run, "save", timed):
        trained = fedrl.train(job, folder, overrides=overrides).train_seconds
        size = max(file.stat().st_size for file in Path(folder, "checkpoints").iterdir())
    shares = f"{sum(seconds[:-1]) / trained:.2%}", f"{sum(seconds) / trained:.2%}"
    return [f"{trained:.0f}", len(seconds), f"{size / 1e6:.2f}", f"{max(seconds):.3f}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["recovery", "checkpoints"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "recovery" in options.parts:
        recovery(options.seed)
    if "checkpoints" in options.parts:
        header = ["Job", "Training s", "Checkpoints", "Largest MB", "Slowest s", "Share", "With the last"]
        print_table(header, [[name, *checkpoint_cost(*job)] for name, job in CHECKPOINTED.items()])
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f} over five minutes.")


if __name__ == "__main__":
    main()
