"""The few lines that end a run."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedrl.cli.text import AGENT_COLUMNS, EFFORT, SCORES, printable

_MAX_AGENT_ROWS = 12


def print_summary(result: Mapping[str, Any], directory: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(_headline(result), style="bold", soft_wrap=True)
    console.print(_effort(result), soft_wrap=True)
    console.print()
    for key, figure in SCORES.items():
        if result.get(key) is not None:
            score = (figure.format(result[key]), "bold")
            line = Text.assemble(f"  {figure.label:12}", score, (f" {figure.note}".rstrip(), "dim"))
            console.print(line, soft_wrap=True)
    if agents := result.get("agents"):
        console.print()
        console.print(Padding.indent(_agent_table(agents[:_MAX_AGENT_ROWS]), 2))
        if len(agents) > _MAX_AGENT_ROWS:
            console.print(f"  and {len(agents) - _MAX_AGENT_ROWS:,} more, in result.json", style="dim")
    console.print()
    console.print(f"Saved in {printable(shlex.quote(str(directory)))}", soft_wrap=True)


def _headline(result: Mapping[str, Any]) -> str:
    reason = result.get("stopped_by", "budget")
    ending = "" if reason == "budget" else f" (stopped by: {reason})"
    return printable(f"Trained {result['algorithm']} on {result['env']}{ending}")


def _effort(result: Mapping[str, Any]) -> str:
    parts = [f"{fig.format(result[key])} {fig.label}" for key, fig in EFFORT.items() if result.get(key)]
    parts.append(f"{result['train_seconds']:,.1f} s")
    if result.get("resumed_from") is not None:
        parts.append(f"resumed from {result['resumed_from']:,}")
    return ", ".join(parts)


def _agent_table(agents: Sequence[Mapping[str, Any]]) -> Table:
    keys = [key for key in AGENT_COLUMNS if any(agent.get(key) for agent in agents)]
    table = Table("agent", box=None, pad_edge=False, header_style="dim")
    for key in keys:
        table.add_column(AGENT_COLUMNS[key].label, justify="right")
    for agent in agents:
        cells = ("" if agent.get(key) is None else AGENT_COLUMNS[key].format(agent[key]) for key in keys)
        table.add_row(Text(printable(agent["name"])), *cells)
    return table
