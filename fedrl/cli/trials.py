"""How a search's trials and its winner are shown."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from fedrl.cli.text import number, printable

_ROWS = 10
_OBJECTIVES = {"final": "final {}", "area": "mean {} over training", "steps": "steps to the threshold of {}"}


def trial_table(trials: Sequence[Mapping[str, Any]]) -> Table:
    """The best trials, and those that are under way."""
    shown = [*trials[:_ROWS], *[trial for trial in trials[_ROWS:] if trial["status"] == "running"][:_ROWS]]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("trial", "status", *(_short(key) for key in trials[0]["values"]), "score"):
        table.add_column(Text(printable(heading)), justify="left" if heading == "status" else "right")
    for trial in shown:
        cells = (str(trial["trial"]), trial["status"], *map(_value, trial["values"].values()))
        table.add_row(*(Text(printable(cell)) for cell in cells), _score(trial["score"], trial["std"]))
    return table


def winner_lines(result: Mapping[str, Any]) -> list[str]:
    best, seeds = result["best"], result["seeds_a_trial"]
    values = " ".join(f"{key}={_value(value)}" for key, value in best["values"].items())
    objective = _OBJECTIVES[result["objective"]].format(result["metric"])
    return [
        printable(f"Trial {best['trial']} has the best {objective}: {values}"),
        f"  in the search     {_score(best['score'], best['std'])}",
        f"  on fresh seeds    {_score(best['fresh_score'], best['fresh_std'])}",
        f"Scores are mean +- standard deviation over {seeds} seed{'s' * (seeds > 1)}. Go by the fresh one.",
    ]


def _short(key: str) -> str:
    return key.removeprefix("algorithm.").removeprefix("env.args.")


def _value(value: Any) -> str:
    return (
        value if isinstance(value, str) else f"{value:.4g}" if isinstance(value, float) else json.dumps(value)
    )


def _score(score: float | None, deviation: float | None) -> str:
    if score is None:
        return "none"
    return number(score) + ("" if deviation is None else f" +- {number(float(f'{deviation:.2g}'))}")
