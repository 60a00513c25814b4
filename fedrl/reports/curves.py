"""Learning curves from metrics.jsonl, thinned before they are parsed, so that no length is too long."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.trainer import Metrics

Floats = NDArray[np.float64]

MOST_POINTS = 300
UNITS = ("rounds", "iterations", "env_steps")
"""A run counts in the first of these that it has."""
_BATCH_BYTES = 2**22


class _Sample:
    """Evenly spaced lines of a stream whose length is unknown, and its last line."""

    def __init__(self) -> None:
        self._kept: list[bytes] = []
        self._last: list[bytes] = []
        self._seen, self._stride = 0, 1

    def extend(self, lines: list[bytes]) -> None:
        self._kept += lines[-self._seen % self._stride :: self._stride]
        self._seen += len(lines)
        self._last = lines[-1:] or self._last
        while len(self._kept) > MOST_POINTS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    def lines(self) -> list[bytes]:
        return self._kept + (self._last if (self._seen - 1) % self._stride else [])


class Curves:
    def __init__(self, file: Path, metrics: Iterable[str]) -> None:
        samples = {metric: _Sample() for metric in metrics}
        with file.open("rb") as stream:
            while batch := stream.readlines(_BATCH_BYTES):
                if not batch[-1].endswith(b"\n"):  # torn by a crash, or still being written
                    batch.pop()
                text = b"".join(batch)
                for metric, sample in samples.items():
                    if (needle := f'"{metric}":'.encode()) in text:
                        sample.extend([line for line in batch if needle in line])
        rows = {line: json.loads(line) for line in {ln for one in samples.values() for ln in one.lines()}}
        self._rows: dict[str, list[Metrics]] = {
            metric: [rows[line] for line in sample.lines() if rows[line].get(metric) is not None]
            for metric, sample in samples.items()
        }
        self.unit = next((unit for unit in UNITS if any(unit in row for row in rows.values())), UNITS[-1])

    def of(self, metric: str, unit: str) -> tuple[Floats, Floats]:
        """Positions and values, with a column for each agent if the metric is a list. Null becomes NaN."""
        rows = [row for row in self._rows[metric] if row.get(unit)]
        return np.array([row[unit] for row in rows], float), np.array([row[metric] for row in rows], float)

    def latest(self) -> dict[str, Any]:
        """The last value of each metric that is a number."""
        last = {metric: rows[-1][metric] for metric, rows in self._rows.items() if rows}
        return {key: value for key, value in last.items() if is_number(value)}


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
