"""A chart's axis: round bounds, labelled ticks, and where a value lies along it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedrl.reports.curves import Floats

_LARGEST = 1e300


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]
    """In the units of `low` and `high`, which on a log axis are powers of ten."""
    log: bool = False

    def shares(self, values: ArrayLike) -> Floats:
        """From 0 to 1. On a log axis, 0 lies at the bottom."""
        scaled = np.log10(np.maximum(values, 1 / _LARGEST)) if self.log else np.asarray(values, float)
        return np.asarray((np.clip(scaled, self.low, self.high) - self.low) / (self.high - self.low))

    def labels(self) -> list[tuple[float, str]]:
        return [((at - self.low) / (self.high - self.low), label) for at, label in self.ticks]


def axis_for(values: Floats, log: bool = False, whole: bool = False, percent: bool = False) -> Axis:
    values = np.clip(values[np.isfinite(values)], -_LARGEST, _LARGEST)
    if log and (values > 0).any():
        return _logarithmic(values)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high) + 1 / _LARGEST:
        margin = abs(high) / 10 if abs(high) > 1 / _LARGEST else 1.0
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 6)
    step = max(step, 1) if whole else step
    ticks = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    labelled = [(at, f"{100 * at:.6g}%" if percent else _compact(at)) for at in ticks]
    return Axis(ticks[0], ticks[-1], labelled)


def category_axis(labels: Sequence[str]) -> Axis:
    return Axis(-0.5, len(labels) - 0.5, [(float(at), label) for at, label in enumerate(labels)])


def _logarithmic(values: Floats) -> Axis:
    powers, zero = np.log10(values[values > 0]), bool((values <= 0).any())
    low = math.floor(powers.min()) - zero
    high = max(math.ceil(powers.max()), low + 1)
    if high - low <= 2 and not zero:
        finer = [factor * 10.0**n for n in range(low, high + 1) for factor in (1, 2, 5)]
        marks = [(math.log10(at), _compact(at)) for at in finer]
        first = max(sum(at <= powers.min() for at, _ in marks) - 1, 0)
        marks = marks[first : max(sum(at < powers.max() for at, _ in marks), first + 1) + 1]
        return Axis(marks[0][0], marks[-1][0], marks, log=True)
    step = math.ceil((high - low) / 6)
    low = high - step * math.ceil((high - low) / step)
    ticks = [(float(n), _compact(10.0**n) if abs(n) < 4 else f"1e{n}") for n in range(low, high + 1, step)]
    return Axis(low, high, [(low, "0"), *ticks[1:]] if zero else ticks, log=True)


def _compact(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.10g}{suffix}"
    return f"{value:.10g}"
