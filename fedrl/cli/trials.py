"""How a search's trials and its winner are shown."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from fedrl.text import objective_of, printable, score_text, setting, short_key

_ROWS = 10


def trial_table(trials: Sequence[Mapping[str, Any]]) -> Table:
    """The best trials, and those that are under way."""
    shown = [*trials[:_ROWS], *[trial for trial in trials[_ROWS:] if trial["status"] == "running"][:_ROWS]]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("trial", "status", *(short_key(key) for key in trials[0]["values"]), "score"):
        table.add_column(Text(printable(heading)), justify="left" if heading == "status" else "right")
    for trial in shown:
        cells = (str(trial["trial"]), trial["status"], *map(setting, trial["values"].values()))
        table.add_row(*(Text(printable(cell)) for cell in cells), score_text(trial["score"], trial["std"]))
    return table


def winner_lines(result: Mapping[str, Any]) -> list[str]:
    best, seeds = result["best"], result["seeds_a_trial"]
    values = " ".join(f"{key}={setting(value)}" for key, value in best["values"].items())
    objective = objective_of(result)
    return [
        printable(f"Trial {best['trial']} has the best {objective}: {values}"),
        f"  in the search     {score_text(best['score'], best['std'])}",
        f"  on fresh seeds    {score_text(best['fresh_score'], best['fresh_std'])}",
        f"Scores are mean +- standard deviation over {seeds} seed{'s' * (seeds > 1)}. Go by the fresh one.",
    ]
