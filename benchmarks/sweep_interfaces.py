"""One job through each interface, at the usual size and at 10x, and a search of 20 and of 200 trials."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness import FEDRL, Measured, figure, measure, print_table, run_parts

PROGRAMS = Path(__file__).with_name("interfaces.py")
SCALES = (1, 10)
ONE_TRIAL = {"search": {"algorithm.gamma": [0.95]}, "seeds": 1}
Job = dict[str, Any]


class Cost(NamedTuple):
    before: float
    """All the seconds until training ends, less those of training."""
    training: float
    after: float
    peak_mb: float


def dqn_job(scale: int) -> Job:
    algorithm = {"name": "dqn", "gamma": 0.95, "hidden": [64, 64], "batch_size": 64, "train_every": 1}
    return {"env": {"id": "CartPole-v1"}, "algorithm": {**algorithm, "steps": 10_000 * scale}}


def federation_job(scale: int) -> Job:
    algorithm = {"name": "fast-fedpg", "gamma": 0.95, "rounds": 60 * scale}
    return {"env": {"id": "fedrl/GridWorld-v0"}, "agents": 8, "algorithm": algorithm}


def written(job: Job, folder: str) -> tuple[Path, Path]:
    """The job file, and a place for its run."""
    file = Path(folder, "job.yaml")
    file.write_text(json.dumps({**job, "seed": 1000, "evaluation": {"every": 0, "episodes": 1}}))
    return file, Path(folder, "run")


def command(verb: str, file: Path, out: Path) -> Measured:
    return measure(*FEDRL, verb, file, "--out", out, "--json", tree=True)


def program(name: str, file: Path, out: Path) -> Measured:
    return measure(sys.executable, PROGRAMS, name, file, out, tree=True)


def cost(start: Callable[[Path, Path], Measured], job: Job) -> Cost:
    """Training ends with the last metrics, or in a search when the winner's run is set up."""
    with tempfile.TemporaryDirectory() as folder:
        file, out = written(job, folder)
        done = start(file, out)
        ended, result, repeated = time.time(), json.loads(done.printed), 0.0
        if "search" in job:
            trained = (out / "fresh/trial-0/job.yaml").stat().st_mtime
            repeated = json.loads((out / "best/result.json").read_text())["train_seconds"]
        else:
            trained = result.get("trained") or (out / "metrics.jsonl").stat().st_mtime
    began, ended = result.get("began", ended - done.seconds), result.get("ended", ended)
    training = result["train_seconds"]
    return Cost(trained - began - training, training, ended - trained - repeated, done.peak_mb)


INTERFACES = {
    "`fedrl train`": (partial(command, "train"), {}),
    "`fedrl.train`": (partial(program, "python"), {}),
    "A trial of `fedrl tune`": (partial(command, "tune"), ONE_TRIAL),
    "`fedrl submit`": (partial(program, "submit"), {}),
}
RLLIB = {
    "The RLlib class": (partial(program, "rllib"), {}),
    "The RLlib class, with an env runner": (partial(program, "rllib_with_a_runner"), {}),
}


def sweep(title: str, job_at: Callable[[int], Job], interfaces: dict[str, Any]) -> None:
    costs = {
        name: [cost(start, job_at(scale) | sections) for scale in SCALES]
        for name, (start, sections) in interfaces.items()
    }
    rows = []
    for name, (usual, large) in costs.items():
        pairs = list(zip(costs["`fedrl train`"], (usual, large), strict=True))
        rows.append(
            [
                name,
                " / ".join(f"{reference.training / own.training:.0%}" for reference, own in pairs),
                *(f"{a:.1f} / {b:.1f}" for a, b in zip(usual[:3], large[:3], strict=True)),
                f"{usual.peak_mb:,.0f} / {large.peak_mb:,.0f}",
                f"{sum(large[:3]) / sum(usual[:3]):.1f}x",
            ]
        )
    header = [f"{title}: usual / 10x", "Rate", "Before, s", "Training, s", "After, s", "Peak MB", "Growth"]
    print_table(header, rows)


def dqn() -> None:
    sweep("DQN", dqn_job, INTERFACES | RLLIB)


def federation() -> None:
    sweep("A federation", federation_job, INTERFACES)


def trials() -> None:
    job = {
        "env": {"id": "fedrl/RandomMDP-v0"},
        "agents": 2,
        "algorithm": {"name": "fast-fedpg", "gamma": 0.9, "rounds": 10, "gradient": "exact"},
        "search": {"algorithm.lr": {"range": [0.01, 1], "log": True}},
        "seeds": 1,
    }
    rows = []
    for count in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            done = command("tune", *written(job | {"tune": {"trials": count}}, folder))
        searching = json.loads(done.printed)["search_seconds"]
        figures = done.seconds, searching, 1000 * searching / count, done.peak_mb
        rows.append([count, *map(figure, figures)])
    print_table(["Trials", "Whole command, s", "In Tune, s", "A trial, ms", "Peak MB"], rows)


if __name__ == "__main__":
    run_parts(dqn, federation, trials)
