"""The text maps of fedrl/GridWorld-v0, whose docstring gives the legend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_GOALS = "0123456789"
_HAZARDS = "abcdefghij"
_SYMBOLS = "#.SG+X" + _GOALS + _HAZARDS


@dataclass(frozen=True)
class GridMap:
    rows: tuple[str, ...]
    tasks: int

    @cached_property
    def is_open(self) -> NDArray[np.bool_]:
        """(height, width): the cells that are not walls."""
        return np.array([[symbol != "#" for symbol in row] for row in self.rows])

    @cached_property
    def symbols(self) -> NDArray[np.str_]:
        """The symbol of each open cell, in reading order, which is the order of the states."""
        return np.array(list("".join(self.rows).replace("#", "")))

    def worth(self, task: int, goal: float, common: float, hazard: float) -> NDArray[np.float64]:
        """What each open cell pays in `task`."""
        own = task % self.tasks
        pays = {"G": goal, _GOALS[own]: goal, "+": common, "X": hazard, _HAZARDS[own]: hazard}
        return np.select([self.symbols == symbol for symbol in pays], list(pays.values()))

    def initial(self) -> NDArray[np.float64]:
        """Uniform over the start cells, or over all open cells if none is marked."""
        marked = self.symbols == "S"
        starts = marked if marked.any() else ~marked
        return np.asarray(starts / starts.sum())


def parse_map(text: str | Sequence[str]) -> GridMap:
    """Read a list of rows, or one string with white space between the rows."""
    rows = text.split() if isinstance(text, str) else text
    if not (isinstance(rows, Sequence) and rows and all(isinstance(row, str) for row in rows)):
        raise ValueError(f"map must be text, or a list of rows of text, not {text!r}")
    for number, row in enumerate(rows, 1):
        if unknown := [symbol for symbol in row if symbol not in _SYMBOLS]:
            raise ValueError(f"map row {number} has {unknown[0]!r}; the symbols are # . S G + X 0-9 a-j")
        if len(row) != len(rows[0]):
            raise ValueError(f"map row {number} has {len(row)} cells, but row 1 has {len(rows[0])}")

    used = set("".join(rows))
    if used.isdisjoint("G+" + _GOALS):
        raise ValueError("map has no goal: mark one with G, + or a task's digit")
    named = [task for task, pair in enumerate(zip(_GOALS, _HAZARDS, strict=True)) if used.intersection(pair)]
    tasks = max(named, default=0) + 1
    for task in range(tasks):
        if used.isdisjoint("G+" + _GOALS[task]):
            raise ValueError(f"map has tasks 0 to {tasks - 1}, but no goal for task {task}")
    return GridMap(tuple(rows), tasks)
