"""DQN on CartPole-v1 beside Stable-Baselines3, SBX, rejax and stock RLlib, on one core."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dqn_peers import PEERS, installed, started
from harness import (
    FEDRL,
    fedrl_train,
    figure,
    in_turns,
    pin_to_one_core,
    print_table,
    ratio,
    run_parts,
    spread,
)

import fedrl
from fedrl.runtime.session import session

Work = dict[str, Any]

BATCHES = {24: 32, 64: 64, 256: 128}
"""By the width of the two hidden layers."""
WORK = {"buffer_size": 50_000, "target_every": 100, "learning_starts": 1000, "lr": 1e-3, "epsilon": 0.05}
TRANSITIONS = 1_000_000
RAW_BYTES = 16 + 16 + 4 + 4 + 1
"""An observation and the next as float32, an int32 action, a float32 reward and a flag."""


class Row(NamedTuple):
    side: str
    label: str
    updates: tuple[int, int, int]
    """For each width."""
    changes: Work


ROWS = [
    Row("fedrl", "`fedrl train`", (100_000, 60_000, 6000), {}),
    Row("sb3", "Stable-Baselines3", (600, 600, 300), {}),
    Row("sbx", "SBX", (600, 600, 300), {}),
    Row("sbx", "SBX, in bursts of 100 steps and updates", (3000, 3000, 1000), {"burst": 100}),
    Row("rllib", "Stock RLlib", (80, 60, 40), {"learning_starts": 200}),
    Row("rejax", "rejax", (15_000, 10_000, 1500), {"buffer_size": 2000}),
    Row("rejax", "rejax", (1500, 1500, 600), {}),
    Row("rejax", "rejax, patched to draw with replacement", (25_000, 15_000, 1500), {"replacement": True}),
]


def work_of(row: Row, width: int) -> Work:
    updates = row.updates[list(BATCHES).index(width)]
    return {**WORK, **row.changes, "hidden": [width, width], "batch_size": BATCHES[width], "updates": updates}


def plain_job(name: str, updates: int, **work: Any) -> Work:
    """Plain DQN, with one update a step and no evaluation but the closing one."""
    plain = {"double": False, "dueling": False, "n_step": 1, "loss": "huber", "lr_decay": 1, "train_every": 1}
    return {
        "env": {"id": "CartPole-v1"},
        "algorithm": {"name": name, "steps": work["learning_starts"] + updates, **plain, **work},
        "evaluation": {"every": 0, "episodes": 1},
        "checkpoint": {"every": 0},
    }


def our_command(**work: Any) -> float:
    """The steps before learning starts count as time."""
    result = fedrl_train(plain_job("dqn", **work))
    return float(result["updates"] / result["train_seconds"])


def stock_rllib(**work: Any) -> float:
    """By the clock between reports of progress, which leaves out the filling of the replay."""
    job, start = plain_job("rllib-dqn", **work), work["learning_starts"]
    job["checkpoint"]["every"] = start  # so that one report comes just as learning starts
    times: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        fedrl.train(job, out=folder, progress=lambda now: times.update({now.position: time.perf_counter()}))
    return float(work["updates"] / (times[max(times)] - times[start]))


def updates() -> None:
    peers = installed()
    pin_to_one_core()
    with ExitStack() as stack:
        sides: dict[str, Callable[..., float]] = {"fedrl": our_command, "rllib": stock_rllib}
        for name in PEERS:  # one at a time, so that none is timed while another starts
            sides[name] = stack.enter_context(started(name, "speed"))
            sides[name](**work_of(ROWS[1], 24))
        our_command(**work_of(ROWS[1], 24))
        stack.enter_context(session())
        rates = {
            width: in_turns({i: partial(sides[r.side], **work_of(r, width)) for i, r in enumerate(ROWS)}, 5)
            for width in BATCHES
        }
    table = []
    for i, row in enumerate(ROWS):
        cells = [spread(rate[i]) + (f" ({ratio(rate[0], rate[i])})" if i else "") for rate in rates.values()]
        table.append([row.label, f"{work_of(row, 24)['buffer_size']:,}", *cells])
    print_table(["", "Buffer", *(f"{w}-{w}, batch {batch}" for w, batch in BATCHES.items())], table)
    print(peers)


def seconds_to_first_update() -> float:
    """The first update follows step 1,000, and the first row of metrics follows that."""
    with tempfile.TemporaryDirectory() as folder:
        job, metrics = Path(folder, "job.yaml"), Path(folder, "run/metrics.jsonl")
        job.write_text(json.dumps(plain_job("dqn", **{**work_of(ROWS[0], 64), "updates": 1})))
        began, command = time.perf_counter(), [*FEDRL, "train", job, "--out", metrics.parent]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while not (metrics.exists() and metrics.stat().st_size):
                if process.poll():
                    raise RuntimeError(f"fedrl train failed on {job.read_text()}")
                time.sleep(0.02)
            return time.perf_counter() - began


def peak_mb(transitions: int) -> float:
    """Of a run that stores this many transitions, learns, and writes a checkpoint."""
    slots = transitions * 21 // 20  # each episode, of some 22 steps, takes one more
    changes = {"buffer_size": slots, "learning_starts": transitions - 500, "updates": 500}
    return float(fedrl_train(plain_job("dqn", **{**work_of(ROWS[0], 64), **changes}))["peak_mb"])


def footprint() -> None:
    pin_to_one_core()
    _, *seconds = (seconds_to_first_update() for _ in range(4))
    added, raw = peak_mb(TRANSITIONS) - peak_mb(1000), TRANSITIONS * RAW_BYTES / 1e6
    print(f"The first update comes {spread(seconds)} s after the command starts. A replay of a million")
    print(f"transitions, with its checkpoint, peaks at {figure(added / raw)} times the raw arrays.")


if __name__ == "__main__":
    run_parts(updates, footprint)
