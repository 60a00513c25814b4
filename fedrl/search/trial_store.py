"""A search's record of its trials: trials.json to resume from, and trials.csv to read."""

import json
import math
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from time import monotonic
from typing import Any

from fedrl.errors import InputError
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.search.objective import OBJECTIVE
from fedrl.search.space import Point, Space
from fedrl.storage.atomic import write_text
from fedrl.storage.spreadsheet import write_csv

FORMAT = 1
STORE_FILE = "trials.json"
FINISHED = ("completed", "stopped", "failed")
_REPORTED = ("score", "std", "seed_scores", "train_seconds", "updates", "error")


@dataclass
class Record:
    trial: int
    point: Point
    status: str = "waiting"
    """Then `running`, and then `completed`, `stopped` by the scheduler, `failed`, or `unfinished` for now."""
    stage: int = 0
    report: dict[str, Any] = field(default_factory=dict)
    """The trial's latest: score, std, seed_scores, objective, train_seconds, and a curve or an error."""
    standings: list[float | None] = field(default_factory=list)
    """After each stage, for ASHA to recall."""
    checkpoint: str | None = None
    """Below Tune's storage."""

    def rank(self) -> tuple[bool, bool, int, float, float]:
        """More is better. A trial that went further beats any that was cut short."""
        objective, standing = self.report.get(OBJECTIVE), self.standings[-1] if self.standings else None
        first, second = (-math.inf if figure is None else figure for figure in (objective, standing))
        return objective is not None, self.status == "completed", self.stage, first, second


class TrialStore:
    def __init__(self, directory: Path, space: Space) -> None:
        self.directory, self.space = directory, space
        self.records: list[Record] = []
        self.seconds = 0.0
        """Spent on trials, in all attempts."""
        if (file := directory / STORE_FILE).exists():
            stored = json.loads(file.read_text(encoding="utf-8"))
            if stored["format"] > FORMAT:
                raise InputError(f"{file} has format {stored['format']}, from a newer fedrl.")
            check_same_training(stored["settings"], space.job)
            self.records, self.seconds = [Record(**record) for record in stored["records"]], stored["seconds"]
            self.suspend()

    def add(self, point: Point) -> Record:
        self.records.append(Record(len(self.records), point))
        return self.records[-1]

    def suspend(self) -> None:
        for record in self.records:
            if record.status == "running":
                record.status = "unfinished"

    def pending(self) -> list[Record]:
        return [record for record in self.records if record.status not in FINISHED]

    def ranking(self) -> list[Record]:
        """The trials that have begun, the best first, and the earlier first among equals."""
        return sorted(
            (record for record in self.records if record.status != "waiting"), key=Record.rank, reverse=True
        )

    def rows(self) -> list[dict[str, Any]]:
        return [self.row(record) for record in self.ranking()]

    def row(self, record: Record) -> dict[str, Any]:
        return {
            "trial": record.trial,
            "status": record.status,
            "values": self.space.values(record.point),
            "stage": record.stage,
            **{key: record.report.get(key) for key in _REPORTED},
        }

    def save(self) -> None:
        stored = {
            "format": FORMAT,
            "settings": fixed_settings(self.space.job),
            "seconds": self.seconds,
            "records": [vars(record) for record in self.records],
        }
        write_text(self.directory / STORE_FILE, json.dumps(stored))

    def write_table(self) -> None:
        seeds = range(self.space.job.seed, self.space.job.seed + self.space.seeds)
        header = ["rank", "trial", "status", *self.space.dimensions, "score", "std"]
        header += [*(f"seed {seed}" for seed in seeds), "stage", "train_seconds", "error"]

        def line(rank: int, row: dict[str, Any]) -> list[Any]:
            scores = row["score"], row["std"], *(row["seed_scores"] or [None] * len(seeds))
            effort = row["stage"], row["train_seconds"], row["error"]
            return [rank, row["trial"], row["status"], *map(_cell, row["values"].values()), *scores, *effort]

        write_csv(self.directory / "trials.csv", header, starmap(line, enumerate(self.rows(), 1)))


class Throttle:
    """Spaces out work that goes over all trials, so that its share of the time does not grow with them."""

    def __init__(self, store: TrialStore, seconds_a_trial: float, least: float = 0.0) -> None:
        self._store, self._seconds_a_trial, self._least = store, seconds_a_trial, least
        self._next = -math.inf

    def due(self) -> bool:
        """If it is, the next wait begins."""
        if (now := monotonic()) < self._next:
            return False
        self._next = now + max(self._seconds_a_trial * len(self._store.records), self._least)
        return True


def _cell(value: Any) -> Any:
    """As a job file would have it."""
    return value if isinstance(value, str | float) else json.dumps(value)
