"""The few lines that end a run."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedrl.cli.trials import trial_table, winner_lines
from fedrl.text import cells_of, columns_of, effort_of, printable, shown_scores

_MAX_ROWS = 12


def print_summary(result: Mapping[str, Any], directory: Path | str) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(_headline(result), style="bold", soft_wrap=True)
    console.print(effort_of(result), soft_wrap=True)
    console.print()
    if trials := result.get("trials"):
        console.print(Padding.indent(trial_table(trials), 2))
        console.print("", *winner_lines(result), sep="\n", soft_wrap=True)
    for key, figure in () if trials else shown_scores(result).items():
        score = (figure.format(result[key]), "bold")
        note = f" {figure.note}".rstrip()
        if (spread := result.get("spread", {}).get(key)) and spread["min"] != spread["max"]:
            note += f" (seeds range from {figure.format(spread['min'])} to {figure.format(spread['max'])})"
        line = Text.assemble(f"  {figure.label:12} ", score, (note, "dim"))
        console.print(line, soft_wrap=True)
    for kind in ("agent", "seed"):
        if rows := result.get(f"{kind}s"):
            console.print()
            console.print(Padding.indent(_table(kind, rows[:_MAX_ROWS]), 2))
            if len(rows) > _MAX_ROWS:
                console.print(f"  and {len(rows) - _MAX_ROWS:,} more, in result.json", style="dim")
    console.print()
    console.print(f"Saved in {printable(shlex.quote(str(directory)))}", soft_wrap=True)


def _headline(result: Mapping[str, Any]) -> str:
    reason = result.get("stopped_by", "budget")
    ending = "" if reason == "budget" else f" (stopped by: {reason})"
    if "trials" in result:
        return printable(
            f"Searched {len(result['trials']):,} trials of {result['algorithm']} on {result['env']}{ending}"
        )
    if seeds := result.get("seeds"):
        ending = f", mean of {len(seeds)} seeds"
    return printable(f"Trained {result['algorithm']} on {result['env']}{ending}")


def _table(kind: str, rows: Sequence[Mapping[str, Any]]) -> Table:
    columns = columns_of(kind, rows)
    table = Table(kind, box=None, pad_edge=False, header_style="dim")
    for key in columns:
        table.add_column(columns[key].label, justify="right")
    for row in rows:
        name, *figures = cells_of(kind, row, columns)
        table.add_row(Text(printable(name)), *figures)
    return table
