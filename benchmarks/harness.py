"""What the benchmarks share: running the real command, and printing tables."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def timed_command(*arguments: str) -> tuple[str, float]:
    """What `fedrl ARGUMENTS` printed, and the seconds from its start to its exit."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "fedrl", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout, time.perf_counter() - began


def fedrl_train(job: str | Mapping[str, Any], *overrides: str) -> dict[str, Any]:
    """The result of `fedrl train` on a preset or a job, with `wall_seconds` and the rows of `metrics`."""
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(job, str):
            Path(folder, "job.yaml").write_text(json.dumps(job))
            job = f"{folder}/job.yaml"
        printed, seconds = timed_command("train", job, *overrides, "--out", f"{folder}/run", "--json")
        metrics = [json.loads(line) for line in Path(folder, "run/metrics.jsonl").read_text().splitlines()]
    return {**json.loads(printed), "wall_seconds": seconds, "metrics": metrics}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
