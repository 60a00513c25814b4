"""An env's states laid out on boards, as plain data on which a report can draw a policy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Square(NamedTuple):
    observation: Any = None
    """None where nothing is chosen, as in a wall."""
    kind: str = "floor"
    """Or `wall`, `goal`, `lesser goal` or `hazard`."""
    mask: Sequence[int] | None = None


class Board(NamedTuple):
    squares: list[list[Square]]
    title: str = ""
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()


class Move(NamedTuple):
    name: str
    mark: str = ""
    heading: int | None = None
    """In degrees, clockwise from up, for a move that is drawn as an arrow and not by its mark."""


class PolicyMap(NamedTuple):
    boards: list[Board]
    moves: Sequence[Move]
    """By action, for the actions that are valid on these boards."""
    caption: str


_HEADINGS = {"up": 0, "right": 90, "down": 180, "left": 270}


def grid_map(squares: list[list[Square]], *moves: str) -> PolicyMap:
    arrows = [Move(name, heading=_HEADINGS[name]) for name in moves]
    return PolicyMap([Board(squares)], arrows, "The best move in each cell.")


def map_maker(env_class: Any) -> Callable[[Any], PolicyMap] | None:
    """What gives such an env's map: its method `policy_map`, or our own reading of FrozenLake's map."""
    is_lake = getattr(env_class, "__module__", "") == "gymnasium.envs.toy_text.frozen_lake"
    return _lake_map if is_lake else getattr(env_class, "policy_map", None)


def _lake_map(lake: Any) -> PolicyMap:
    ends = {b"G": Square(kind="goal"), b"H": Square(kind="hazard")}
    squares = [
        [ends.get(letter, Square(y * len(row) + x)) for x, letter in enumerate(row)]
        for y, row in enumerate(lake.desc.tolist())
    ]
    return grid_map(squares, "left", "down", "right", "up")
