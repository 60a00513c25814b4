"""Which learning curves a page shows."""

from collections.abc import Sequence

import numpy as np

from fedrl.reports.axes import axis_for
from fedrl.reports.charts import COLOURS, Chart, Series, chart, colour, heights
from fedrl.reports.curves import MOST_POINTS, is_number
from fedrl.reports.groups import Group
from fedrl.reports.iqm import interquartile_mean
from fedrl.reports.stored import AGENT_CURVES, SCORE_CURVES, TRAINING_CURVES, Stored
from fedrl.text import EFFORT

_TITLES = {
    "gap": ("Gap to the optimum", "log scale"),
    "agent_values": ("Each agent's value", "on its own reward"),
    "value": ("Value", "exact, from the model"),
    "eval_return": ("Return", "mean of the evaluation episodes"),
    "success_rate": ("Success", "of the evaluation episodes"),
    "mean_return": ("Return in training", "mean of the last 100 episodes"),
    "error_bound": ("Error bound", "on every state's value, log scale"),
    "agent_returns": ("Each agent's return", "on its own reward"),
    "loss": ("Loss", "log scale"),
    "update_norm": ("The server's step", "its length, log scale"),
}
"""In the order of display."""
_LOGARITHMIC = ("gap", "error_bound", *TRAINING_CURVES)


def run_charts(run: Stored) -> list[Chart]:
    unit, groups = run.curves.unit, [Group([run])]
    label = EFFORT[unit].label
    if exchanges := run.result.get("exchanges"):
        label += f" ({exchanges:,} exchanges in all)"
    drawn = {
        metric: _agents(run, metric) if metric in AGENT_CURVES else _series(groups, metric, unit)
        for metric in _TITLES
    }
    return [_chart(metric, label, series, groups) for metric, series in drawn.items() if _moves(series)]


def group_charts(groups: Sequence[Group]) -> list[Chart]:
    """Each score against each group's own unit, and between federations also against exchanges."""
    units = list(dict.fromkeys(run.curves.unit for group in groups for run in group.runs))
    if sum(any(run.curves.unit == "rounds" for run in group.runs) for group in groups) > 1:
        units.append("exchanges")
    return [
        _chart(metric, EFFORT[unit].label, series, groups)
        for metric in SCORE_CURVES
        for unit in units
        if _moves(series := _series(groups, metric, unit))
    ]


def _moves(series: Sequence[Series]) -> bool:
    return any(len(one.x) > 1 for one in series)


def _series(groups: Sequence[Group], metric: str, unit: str) -> list[Series]:
    series = []
    for index, group in enumerate(groups):
        curves = [curve for run in group.runs if len((curve := run.curves.of(metric, unit))[0])]
        if len(curves) == 1:
            series.append(Series(group.label, *curves[0], colour(index)))
        elif curves:
            x = np.array(sorted({at for own, _ in curves for at in own.tolist()}))
            x = x[x >= max(own[0] for own, _ in curves)]
            x = x[np.linspace(0, len(x) - 1, min(len(x), MOST_POINTS // 2)).round().astype(int)]
            # A run that has stopped early keeps its last score.
            mean, low, high = interquartile_mean(np.array([np.interp(x, *curve) for curve in curves]))
            series.append(Series(group.label, x, mean, colour(index), (low, high)))
    return series


def _agents(run: Stored, metric: str) -> list[Series]:
    x, table = run.curves.of(metric, run.curves.unit)
    if not len(x):
        return []
    count = table.shape[1]
    if count <= COLOURS:
        names = [row["name"] for row in run.result.get("agents", [])] or [f"agent {i}" for i in range(count)]
        return [Series(name, x, table[:, i], f"{colour(i)} thin") for i, name in enumerate(names)]
    scored = np.isfinite(table).any(axis=1)
    lowest, low, median, high, highest = np.nanquantile(
        table[scored], [0, 0.25, 0.5, 0.75, 1], axis=1
    ).reshape(5, -1)
    label = f"median, middle half and range of {count:,} agents"
    return [
        Series(name, x[scored], median, colour(0), band)
        for name, band in (("", (lowest, highest)), (label, (low, high)))
    ]


def _chart(metric: str, x_label: str, series: list[Series], groups: Sequence[Group]) -> Chart:
    across = axis_for(np.concatenate([[0.0], *(one.x for one in series)]), whole=True)
    optima = [run.result.get("optimal_value", np.nan) for group in groups for run in group.runs]
    if (
        metric == "value"
        and all(map(is_number, optima))
        and np.allclose(optima, optima[0], rtol=1e-6, atol=0)
    ):
        ends = np.array([across.low, across.high])
        series = [*series, Series("optimum", ends, np.full(2, optima[0]), "reference dashed thin")]
    rate = metric == "success_rate"
    up = axis_for(np.array([0.0, 1.0]) if rate else heights(series), metric in _LOGARITHMIC, percent=rate)
    title, note = _TITLES[metric]
    return chart(title, note if up.log or metric not in _LOGARITHMIC else "", x_label, across, up, series)
