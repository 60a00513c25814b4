"""What a report reads of a run directory. It may be someone else's, and may be unfinished."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from fedrl.core.trainer import Metrics
from fedrl.errors import InputError
from fedrl.job.document import MAX_BYTES, parse
from fedrl.masking import masked, masked_messages, remember
from fedrl.reports.curves import Curves
from fedrl.storage.directory import FORMAT, RunDirectory

SCORE_CURVES = ("gap", "value", "eval_return", "success_rate", "mean_return", "error_bound")
AGENT_CURVES = ("agent_values", "agent_returns")
TRAINING_CURVES = ("loss", "update_norm")


class Stored:
    """One run, a set of seeds or a search."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self._files = path, name, RunDirectory(path)
        self._files.require_run(name)

    @cached_property
    def job(self) -> dict[str, Any]:
        """With its secrets, which are to be masked before any of it is shown."""
        with self._files.job_file.open(encoding="utf-8", errors="replace") as file:
            return dict(parse(file.read(MAX_BYTES + 1)))

    @cached_property
    def result(self) -> Metrics:
        if not self._files.result_file.exists():
            names = {"algorithm": self.job["algorithm"]["name"], "env": self.job["env"]["id"]}
            return {"status": "running", **names}
        try:
            result = self._files.read_result()
        except json.JSONDecodeError as error:
            raise InputError(f"The result.json of {self.name} is damaged: {error}.") from None
        if result["format"] > FORMAT:
            raise InputError(f"{self.name} has format {result['format']}, from a newer fedrl.")
        remember(self.job)
        for trial in filter(None, [result.get("best"), *result.get("trials", [])]):
            trial["values"] = masked(trial["values"])  # fedrl 0.1 stored them in the clear
        return dict(masked_messages(result))

    @property
    def completed(self) -> bool:
        return bool(self.result["status"] == "completed")

    @cached_property
    def curves(self) -> Curves:
        try:
            return Curves(self._files.metrics_file, (*SCORE_CURVES, *AGENT_CURVES, *TRAINING_CURVES))
        except json.JSONDecodeError as error:
            raise InputError(f"The metrics.jsonl of {self.name} is damaged: {error.msg}.") from None

    @cached_property
    def scores(self) -> Metrics:
        """The result, which for an unfinished run is filled in from the latest metrics."""
        return self.result if self.completed else self.curves.latest() | self.result

    @property
    def is_search(self) -> bool:
        return "trials" in self.result

    @cached_property
    def runs(self) -> list["Stored"]:
        """The single runs in it: itself, its seeds, or the fresh runs of a search's winner."""
        folder = Path()
        if self.is_search:
            if "best" not in self.result:
                return []
            folder = Path("fresh", f"trial-{int(self.result['best']['trial'])}")
        found = (file.parent.name for file in (self.path / folder).glob("seed-*/job.yaml"))
        names = sorted(found, key=lambda name: (len(name), name))
        seeds = [Stored(self.path / folder / name, f"{self.name}/{folder / name}") for name in names]
        return seeds if seeds or self.is_search else [self]
