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


class Atlas(NamedTuple):
    boards: list[Board]
    moves: Sequence[Move]
    """By action, for the actions that are valid on these boards."""
    caption: str


_HEADINGS = {"up": 0, "right": 90, "down": 180, "left": 270}


def grid_atlas(squares: list[list[Square]], *moves: str) -> Atlas:
    arrows = [Move(name, heading=_HEADINGS[name]) for name in moves]
    return Atlas([Board(squares)], arrows, "The best move in each cell.")


def atlas_maker(env_class: Any) -> Callable[[Any], Atlas] | None:
    """What gives the atlas of such an env: its method `atlas`, or our own reading of FrozenLake's map."""
    is_lake = getattr(env_class, "__module__", "") == "gymnasium.envs.toy_text.frozen_lake"
    return _lake_atlas if is_lake else getattr(env_class, "atlas", None)


def _lake_atlas(lake: Any) -> Atlas:
    ends = {b"G": Square(kind="goal"), b"H": Square(kind="hazard")}
    squares = [
        [ends.get(letter, Square(y * len(row) + x)) for x, letter in enumerate(row)]
        for y, row in enumerate(lake.desc.tolist())
    ]
    return grid_atlas(squares, "left", "down", "right", "up")
