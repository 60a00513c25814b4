"""A search's record of its trials: trials.json to resume from, and trials.csv to read."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedrl.errors import InputError
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.runs.atomic import write_text
from fedrl.runs.spreadsheet import write_csv
from fedrl.search.space import Point, Space

FORMAT = 1
LEDGER_FILE = "trials.json"
FINISHED = ("completed", "stopped", "failed")


@dataclass
class Record:
    trial: int
    point: Point
    status: str = "waiting"
    """Then `running`, and then `completed`, `stopped` by the scheduler, `failed`, or `unfinished` for now."""
    stage: int = 0
    report: dict[str, Any] = field(default_factory=dict)
    """The trial's latest: score, std, seed_scores, merit, train_seconds, and a curve or an error."""
    standings: list[float | None] = field(default_factory=list)
    """After each stage, for ASHA to recall."""
    checkpoint: str | None = None
    """Below Tune's storage."""

    def rank(self) -> tuple[bool, bool, int, float, float]:
        """More is better. A trial that went further beats any that was cut short."""
        merit, standing = self.report.get("merit"), self.standings[-1] if self.standings else None
        first, second = (-math.inf if figure is None else figure for figure in (merit, standing))
        return merit is not None, self.status == "completed", self.stage, first, second


class Ledger:
    def __init__(self, directory: Path, space: Space) -> None:
        self.directory, self.space = directory, space
        self.records: list[Record] = []
        self.seconds = 0.0
        """Spent on trials, in all attempts."""
        if (file := directory / LEDGER_FILE).exists():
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
        return [
            {
                "trial": record.trial,
                "status": record.status,
                "values": self.space.values(record.point),
                "stage": record.stage,
                **{
                    key: record.report.get(key)
                    for key in ("score", "std", "seed_scores", "train_seconds", "updates", "error")
                },
            }
            for record in self.ranking()
        ]

    def save(self) -> None:
        stored = {
            "format": FORMAT,
            "settings": fixed_settings(self.space.job),
            "seconds": self.seconds,
            "records": [vars(record) for record in self.records],
        }
        write_text(self.directory / LEDGER_FILE, json.dumps(stored))

    def write_table(self) -> None:
        seeds = range(self.space.job.seed, self.space.job.seed + self.space.seeds)
        header = [
            "rank",
            "trial",
            "status",
            *self.space.dimensions,
            "score",
            "std",
            *(f"seed {seed}" for seed in seeds),
        ]
        lines = (
            [
                *(
                    rank,
                    row["trial"],
                    row["status"],
                    *map(_cell, row["values"].values()),
                    row["score"],
                    row["std"],
                ),
                *(row["seed_scores"] or [None] * len(seeds)),
                *(row["stage"], row["train_seconds"], row["error"]),
            ]
            for rank, row in enumerate(self.rows(), 1)
        )
        write_csv(self.directory / "trials.csv", [*header, "stage", "train_seconds", "error"], lines)


def _cell(value: Any) -> Any:
    """As a job file would have it."""
    return value if isinstance(value, str | float) else json.dumps(value)
