"""DQN's updates a second beside Stable-Baselines3, stock RLlib and rejax, its start-up time, and its memory.

All sides do the same work on CartPole-v1, on one core: an update a step, plain 1-step DQN, Huber loss, Adam.
They take turns, and each figure is a median. `fedrl train` is the whole command's updates / train_seconds,
and so includes the steps before learning starts. The other rows time learning alone, in a warm process,
and the rows of `fedrl.train` begin with the replay full.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from dqn_sides import Work, plain_job
from harness import fedrl_train, print_table
from peers import peer_python

from fedrl.runtime.environment import ONE_THREAD

HERE = Path(__file__).parent
REJAX = ("rejax==0.1.3", "gymnax==0.0.9", "jax==0.10.2", "jaxlib==0.10.2", "flax==0.12.8", "optax==0.2.9")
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
    Row("command", "`fedrl train`", (60_000, 40_000, 5000), {}),
    *(
        Row(
            "dqn",
            "`fedrl.train`",
            (30_000, 20_000, 3000),
            {"buffer_size": size, "learning_starts": size, "target_every": period},
        )
        for size in (2000, 50_000)
        for period in (100, 10_000)
    ),
    Row("sb3", "Stable-Baselines3", (600, 600, 300), {}),
    Row("rllib-dqn", "stock RLlib", (80, 60, 40), {"learning_starts": 200}),
    Row("rejax", "rejax", (10_000, 8000, 1500), {"buffer_size": 2000}),
    Row("rejax", "rejax", (1500, 1500, 600), {}),
    Row("rejax", "rejax, patched to draw with replacement", (15_000, 12_000, 1500), {"replacement": True}),
]
SIDES = list(dict.fromkeys(row.side for row in ROWS))


def work_of(row: Row, width: int) -> Work:
    updates = row.updates[list(BATCHES).index(width)]
    return {**WORK, **row.changes, "hidden": [width, width], "batch_size": BATCHES[width], "updates": updates}


def start_side(side: str) -> subprocess.Popen[str]:
    command: list[Any] = [sys.executable, HERE / "dqn_sides.py", side]
    if side == "rejax":
        command = [peer_python("rejax", *REJAX), "-W", "ignore", HERE / "rejax_side.py"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def updates_a_second(server: subprocess.Popen[str] | None, work: Work) -> float:
    if server is None:
        result = fedrl_train(plain_job("dqn", work))
        return float(result["updates"] / result["train_seconds"])
    assert server.stdin and server.stdout
    print(json.dumps(work), file=server.stdin, flush=True)
    return float(server.stdout.readline())


def speed(sides: list[str], widths: list[int], repeats: int) -> None:
    rows = [row for row in ROWS if row.side in sides]
    rates: list[dict[int, list[float]]] = [{width: [] for width in widths} for _ in rows]
    with ExitStack() as stack:
        servers = {}
        for side in sides:
            if side != "command":
                servers[side] = stack.enter_context(start_side(side))
                # One at a time, so that no side is timed while another starts.
                updates_a_second(servers[side], work_of(next(r for r in rows if r.side == side), widths[0]))
        for width in widths:
            for _ in range(repeats):
                for row, rate in zip(rows, rates, strict=True):
                    rate[width].append(updates_a_second(servers.get(row.side), work_of(row, width)))

    table = []
    for row, rate in zip(rows, rates, strict=True):
        work = work_of(row, widths[0])
        cells = [f"{median(rate[w]):,.0f} ({median(rates[0][w]) / median(rate[w]):.2f}x)" for w in widths]
        table.append([row.label, f"{work['buffer_size']:,}", f"{work['target_every']:,}", *cells])
    print("Updates a second, and the first row's lead over each.\n")
    print_table(["Side", "Buffer", "Target period", *(f"{w}-{w}, batch {BATCHES[w]}" for w in widths)], table)


@contextmanager
def training(**changes: int) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """`fedrl train` at 64-64, under way, and its run directory."""
    with tempfile.TemporaryDirectory() as folder:
        job, run = Path(folder, "job.yaml"), Path(folder, "run")
        job.write_text(json.dumps(plain_job("dqn", {**work_of(ROWS[0], 64), **changes})))
        command: list[Any] = [sys.executable, "-m", "fedrl", "train", job, "--out", run]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            yield process, run
        if not (run / "result.json").exists() or "completed" not in (run / "result.json").read_text():
            raise RuntimeError(f"fedrl train failed on {job.read_text()}")


def seconds_to_first_update() -> float:
    """The first update follows step 1,000, and the first row of metrics follows that."""
    began = time.perf_counter()
    with training(updates=1) as (process, run):
        metrics = run / "metrics.jsonl"
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.02)
        return time.perf_counter() - began


def peak_bytes(transitions: int) -> int:
    """The peak resident size of a run that stores this many transitions, learns, and writes a checkpoint."""
    slots = transitions * 21 // 20  # each episode, of some 22 steps, takes one more
    with training(buffer_size=slots, learning_starts=transitions - 500, updates=500) as (process, _):
        return os.wait4(process.pid, 0)[2].ru_maxrss * 1024


def memory() -> None:
    added, raw = peak_bytes(TRANSITIONS) - peak_bytes(1000), TRANSITIONS * RAW_BYTES
    row = [f"{TRANSITIONS:,}", f"{added / 1e6:.1f}", f"{raw / 1e6:.1f}", f"{added / raw:.2f}"]
    print_table(["Transitions", "Peak MB over a tiny run", "Raw arrays, MB", "Ratio"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["speed", "start", "memory"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--widths", nargs="+", type=int, choices=list(BATCHES), default=list(BATCHES))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    if "speed" in options.parts and "rejax" in options.sides:
        peer_python("rejax", *REJAX)
    os.environ.update(ONE_THREAD)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if {"start", "memory"} & set(options.parts) or "command" in options.sides:
        seconds_to_first_update()  # warms Numba's cache
    if "speed" in options.parts:
        speed(options.sides, options.widths, options.repeats)
    if "start" in options.parts:
        seconds = median(seconds_to_first_update() for _ in range(options.repeats))
        print(f"From the command's start to the first update: {seconds:.1f} s.\n")
    if "memory" in options.parts:
        memory()


if __name__ == "__main__":
    main()
