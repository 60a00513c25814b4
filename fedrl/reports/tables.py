"""The tables of a page."""

from collections.abc import Callable, Sequence
from typing import Any

from fedrl.core.trainer import Metrics
from fedrl.reports.charts import colour
from fedrl.reports.groups import SUMMARISED, Group
from fedrl.reports.page import Cell, PageTable
from fedrl.text import EFFORT, SCORES, Figure, cells_of, columns_of, score_text, setting, short_key

FIGURES = SCORES | EFFORT | {"train_seconds": Figure("training time", "{:,.2f} s".format)}
_MOST_ROWS = 25


def row_table(kind: str, rows: Sequence[Metrics]) -> PageTable | None:
    """Of agents or of seeds."""
    columns = columns_of(kind, rows)
    if any(row.get("status", "completed") != "completed" for row in rows):
        columns |= {"status": Figure("status", str), "error": Figure("error", str)}
    cells = [cells_of(kind, row, columns) for row in rows[:_MOST_ROWS]]
    header = [kind, *(figure.label for figure in columns.values())]
    return PageTable(header, cells, _more(rows, "result.json")) if rows else None


def ranking_table(trials: Sequence[Metrics]) -> PageTable | None:
    if not trials:
        return None
    shown = trials[:_MOST_ROWS]
    errors = any(trial["error"] for trial in shown)
    header = ["rank", "trial", "score", *map(short_key, trials[0]["values"]), "status", *["error"] * errors]
    rows = [
        [
            *(str(rank), str(trial["trial"]), score_text(trial["score"], trial["std"], "±")),
            *map(setting, trial["values"].values()),
            *(trial["status"], *[trial["error"] or ""] * errors),
        ]
        for rank, trial in enumerate(shown, 1)
    ]
    return PageTable(header, rows, _more(trials, "trials.csv"))


def score_table(groups: Sequence[Group]) -> PageTable:
    scores = [group.scores() for group in groups]
    keys = [key for key in SUMMARISED if any(key in own for own in scores)]

    def cell(own: Metrics, key: str) -> Cell:
        show = FIGURES[key].format
        return (show(own[key]), interval_text(own, key, show)) if key in own else ""

    def seeds(group: Group) -> Cell:
        done, begun = sum(run.completed for run in group.all_runs), len(group.all_runs)
        return str(done) if done == begun else (str(len(group.runs)), f"{begun - done} unfinished")

    rows = [
        [group.label, seeds(group), *(cell(own, key) for key in keys)]
        for group, own in zip(groups, scores, strict=True)
    ]
    header = ["runs", "seeds", *(FIGURES[key].label for key in keys)]
    return PageTable(header, rows, styles=[colour(index) for index in range(len(groups))])


def difference_table(groups: Sequence[Group]) -> PageTable | None:
    rows = [
        [key, *("" if group.settings[key] is None else setting(group.settings[key]) for group in groups)]
        for key in groups[0].settings
    ]
    return PageTable(["key", *(group.label for group in groups)], rows) if rows else None


def interval_text(scores: Metrics, key: str, show: Callable[[Any], str]) -> str:
    return " to ".join(map(show, scores.get(f"{key}_interval") or ()))


def _more(rows: Sequence[object], file: str) -> str:
    return f"And {len(rows) - _MOST_ROWS:,} more, in {file}." if len(rows) > _MOST_ROWS else ""
