"""What the benchmarks share: running commands, taking turns, and printing tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

import psutil

FEDRL = (sys.executable, "-m", "fedrl")
_POLL_SECONDS = 1.0  # reading proportional sizes is slow, and takes CPU from the run

Key = TypeVar("Key", bound=Hashable)
Reading = TypeVar("Reading")


class Measured(NamedTuple):
    printed: str
    seconds: float
    """From the command's start to its exit."""
    peak_mb: float


def measure(*command: object, env: Mapping[str, str] | None = None, tree: bool = False) -> Measured:
    """Run a command. Its peak memory is that of its largest process, or with `tree` of all together."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        peak, arguments = 0, [sys.executable, "-S", Path(__file__).with_name("stopwatch.py"), *command]
        with tempfile.NamedTemporaryFile("r") as readings:
            variables = {**os.environ, **(env or {}), "STOPWATCH": readings.name}
            process = subprocess.Popen(list(map(str, arguments)), stdout=out, stderr=errors, env=variables)
            while process.returncode is None:
                try:
                    process.wait(_POLL_SECONDS if tree else None)
                except subprocess.TimeoutExpired:
                    peak = max(peak, _shared_once(process.pid))
            out.seek(0), errors.seek(0)
            if process.returncode:
                raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
            seconds, largest = map(float, readings.read().split())
        return Measured(out.read(), seconds, max(peak, largest) / 1e6)


def _shared_once(pid: int) -> int:
    """The bytes of a process's descendants, with each shared page counted once."""
    total = 0
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def fedrl_train(job: str | Mapping[str, Any], *overrides: str, **how: Any) -> dict[str, Any]:
    """The result of `fedrl train` on a preset or a job, with `wall_seconds`, `peak_mb` and its `metrics`.

    `how` goes to `measure`.
    """
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(job, str):
            Path(folder, "job.yaml").write_text(json.dumps(job))
            job = f"{folder}/job.yaml"
        done = measure(*FEDRL, "train", job, *overrides, "--out", f"{folder}/run", "--json", **how)
        metrics = [json.loads(line) for line in Path(folder, "run/metrics.jsonl").read_text().splitlines()]
    costs = {"wall_seconds": done.seconds, "peak_mb": done.peak_mb}
    return {**json.loads(done.printed), **costs, "metrics": metrics}


def in_turns(sides: Mapping[Key, Callable[[], Reading]], turns: int = 3) -> dict[Key, list[Reading]]:
    """Each side's readings. The sides alternate, so that a slow spell of the machine hits them all."""
    readings: dict[Key, list[Reading]] = {key: [] for key in sides}
    for _ in range(turns):
        for key, side in sides.items():
            readings[key].append(side())
    return readings


def pin_to_one_core() -> None:
    """For this process and those that it starts."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def spread(values: Sequence[float]) -> str:
    """The median, and half of the range as a share of it."""
    middle = median(values)
    return f"{figure(middle)} ±{(max(values) - min(values)) / 2 / abs(middle):.0%}"


def ratio(above: Sequence[float], below: Sequence[float]) -> str:
    return f"{figure(median(above) / median(below))}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def run_parts(*parts: Callable[[], None]) -> None:
    """A script's command line: the name of the part to run, or none for all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("part", nargs="?", choices=named)
    chosen = parser.parse_args().part
    for part in [named[chosen]] if chosen else parts:
        part()
