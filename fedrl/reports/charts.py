"""From series of numbers to the coordinates that the template draws, in percent of the plot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedrl.reports.axes import Axis
from fedrl.reports.curves import Floats

COLOURS = 10


class Series(NamedTuple):
    label: str
    x: Floats
    y: Floats
    style: str
    """Classes of the style sheet."""
    band: tuple[Floats, Floats] | None = None
    joined: bool = True


class Trace(NamedTuple):
    label: str
    style: str
    line: str
    band: str
    dots: list[tuple[str, str]]


class Chart(NamedTuple):
    title: str
    note: str
    x_label: str
    x_ticks: list[tuple[str, str]]
    y_ticks: list[tuple[str, str]]
    traces: list[Trace]


def colour(index: int) -> str:
    """Past the last colour they come again, dashed."""
    return f"c{index % COLOURS}" + " dashed" * (index // COLOURS % 2)


def heights(series: Sequence[Series]) -> Floats:
    return np.concatenate([part for one in series for part in (one.y, *(one.band or ()))])


def chart(title: str, note: str, x_label: str, x: Axis, y: Axis, series: Sequence[Series]) -> Chart:
    def placed(xs: Floats, ys: Floats) -> list[tuple[str, str]]:
        known = np.isfinite(xs) & np.isfinite(ys)
        pairs = zip(x.shares(xs[known]).tolist(), y.shares(ys[known]).tolist(), strict=True)
        return [(_percent(across), _percent(1 - up)) for across, up in pairs]

    traces = []
    for one in series:
        points = placed(one.x, one.y)
        outline = placed(one.x, one.band[0]) + placed(one.x, one.band[1])[::-1] if one.band else []
        joined = one.joined and len(points) > 1
        line, band = (" ".join(map(",".join, part)) for part in (points if joined else [], outline))
        traces.append(Trace(one.label, one.style, line, band, [] if joined else points))
    x_ticks = [(_percent(at), label) for at, label in x.labels()]
    return Chart(
        title, note, x_label, x_ticks, [(_percent(1 - at), label) for at, label in y.labels()], traces
    )


def _percent(share: float) -> str:
    return f"{100 * share:.2f}"
