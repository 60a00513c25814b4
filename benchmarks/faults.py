"""The time to recover from 100 random faults, what they cost, and the share of time that checkpoints take."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import figure, print_table, run_parts, spread

import fedrl
from fedrl.runs.run import Run
from fedrl.runtime.environment import exported
from fedrl.runtime.local import LocalCluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import faults

FEDERATION_FAULTS = ["agent"] * 46 + ["server"] * 44 + ["node"] * 7
DQN_KILLS = 3
SEED = 1000  # of the order of the faults, and of the pauses between them
KILLED = {
    "agent": "An agents' actor",
    "server": "The parameter server",
    "node": "A worker node",
    "driver": "A DQN run's driver, then `fedrl resume`",
}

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


def recovery() -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        with LocalCluster(workers=2) as nodes, exported(nodes.variables):
            federation = faults.disturb_federation(nodes, Path(one), FEDERATION_FAULTS, SEED)
        dqn = faults.disturb_dqn(Path(other), DQN_KILLS, SEED)
    rows = []
    for outcome in (federation, dqn):
        for kind, name in KILLED.items():
            if seconds := [took for fault, took in outcome.recoveries if fault == kind]:
                lost = ", ".join(outcome.differences) or "nothing"
                rows.append([name, len(seconds), spread(seconds), figure(max(seconds)), lost])
    print_table(
        ["Killed", "Faults", "Seconds to recover", "Longest", "Differs from an undisturbed run"], rows
    )


def checkpoint_cost(job: Any, overrides: list[str]) -> list[object]:
    save, seconds = Run.save, []

    def timed(run: Run, **options: Any) -> None:
        began = time.perf_counter()
        save(run, **options)
        seconds.append(time.perf_counter() - began)

    with tempfile.TemporaryDirectory() as folder, patch.object(Run, "save", timed):
        trained = fedrl.train(job, folder, overrides=overrides).train_seconds
        size = max(file.stat().st_size for file in Path(folder, "checkpoints").iterdir())
    shares = f"{sum(seconds[:-1]) / trained:.2%}", f"{sum(seconds) / trained:.2%}"
    return [f"{trained:.0f}", len(seconds), f"{size / 1e6:.2f}", f"{max(seconds):.3f}", *shares]


def checkpoints() -> None:
    header = ["Job", "Training, s", "Checkpoints", "Largest, MB", "Slowest, s", "Share", "With the last"]
    print_table(header, [[name, *checkpoint_cost(*job)] for name, job in CHECKPOINTED.items()])


if __name__ == "__main__":
    run_parts(recovery, checkpoints)
