"""Each searched parameter's effect on the trials' scores."""

import math
from collections.abc import Sequence

import numpy as np

from fedrl.core.trainer import Metrics
from fedrl.reports.axes import Axis, axis_for, category_axis
from fedrl.reports.charts import Chart, Series, chart, colour
from fedrl.reports.curves import MOST_POINTS, Floats, is_number
from fedrl.text import setting

_MOST_CATEGORIES = 6
_LABEL_CHARACTERS = 44  # that fit under a chart on a phone


def effect_charts(trials: Sequence[Metrics], objective: str) -> list[Chart]:
    """`trials` are by rank. Those that were cut short are shown, and count in no mean."""
    scored = [trial for trial in trials if is_number(trial["score"])]
    if not scored:
        return []
    scores = np.array([trial["score"] for trial in scored], float)
    whole = np.array([trial["status"] == "completed" for trial in scored])
    shown = np.arange(len(scored)) % math.ceil(len(scored) / MOST_POINTS) == 0
    charts = []
    for key in scored[0]["values"]:
        x, across, bins = _placed([trial["values"][key] for trial in scored])
        members = [whole & (bins == one) for one in sorted(set(bins[whole].tolist()))]
        centres = np.array([np.sort(x[inside])[inside.sum() // 2] for inside in members])
        series = [
            Series("cut short", x[shown & ~whole], scores[shown & ~whole], "reference", joined=False),
            Series("trial", x[shown & whole], scores[shown & whole], colour(0), joined=False),
            Series(
                "mean", centres, np.array([scores[inside].mean() for inside in members]), f"{colour(2)} thin"
            ),
            Series("best", x[:1], scores[:1], f"{colour(1)} strong", joined=False),
        ]
        drawn = [one for one in series if len(one.x)]
        charts.append(chart(key, objective, "", across, axis_for(scores), drawn))
    return charts


def _placed(values: list[object]) -> tuple[Floats, Axis, Floats]:
    """Each value's position, the axis, and a bin for each: its category, or its quarter of the trials."""
    numeric, texts = all(map(is_number, values)), list(map(setting, values))
    if numeric and len(set(texts)) > _MOST_CATEGORIES:
        x = np.array(values, float)
        axis = axis_for(x, log=bool(x.min() > 0 and x.max() > 20 * x.min()), whole=bool((x % 1 == 0).all()))
        return x, axis, np.floor(4 * np.searchsorted(np.sort(x), x) / len(x))
    names = sorted(set(texts), key=float) if numeric else sorted(set(texts))
    places = {name: place for place, name in enumerate(names)}
    x, room = np.array([places[text] for text in texts], float), max(_LABEL_CHARACTERS // len(names), 3)
    return x, category_axis([name if len(name) <= room else f"{name[: room - 1]}…" for name in names]), x
