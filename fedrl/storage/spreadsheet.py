"""CSV files that are safe to open in a spreadsheet."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete
from numpy.typing import ArrayLike

from fedrl.storage.atomic import replacing
from fedrl_envs.mdp import MDP

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# A spreadsheet set to split at semicolons or tabs starts a cell after one, whatever the quotes say.
_FORMULA_START = re.compile(r'^(?= *[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table atomically, in UTF-8 with the byte-order mark by which Excel knows it.

    Numbers keep all their digits, and None is an empty cell. Text that could be taken for a formula gets
    an apostrophe in front. Text that is just a negative number, such as the label "-1", needs none.
    """
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(_cell, row) for row in chain([header], rows))


def write_solution(
    path: Path,
    mdp: MDP,
    observation_space: Space[Any],
    action_space: Space[Any],
    actions: ArrayLike,
    values: ArrayLike,
) -> None:
    """Write each state with its action and value. `actions` and `values` are (S,), in the model's indices."""
    states = _elements(observation_space) if mdp.state_labels is None else mdp.state_labels
    names = _elements(action_space) if mdp.action_labels is None else mdp.action_labels
    choices = zip(np.asarray(actions).tolist(), np.asarray(mdp.mask.any(axis=1)).tolist(), strict=True)
    chosen = (names[action] if has_choice else None for action, has_choice in choices)
    rows = zip(states, chosen, np.asarray(values).tolist(), strict=True)
    write_csv(path, ("state", "action", "value"), rows)


def _elements(space: Space[Any]) -> Sequence[object]:
    """A finite space in row-major order. Brackets keep a vector from being read as a date or a number."""
    if isinstance(space, Discrete):
        return range(int(space.start), int(space.start) + int(space.n))
    if isinstance(space, MultiDiscrete):
        bounds = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        axes = (map(str, range(start, start + size)) for start, size in bounds)
        return [f"[{' '.join(parts)}]" for parts in product(*axes)]
    raise ValueError(f"{space} is neither Discrete nor MultiDiscrete.")


def _cell(value: object) -> object:
    if type(value) is int or (isinstance(value, float | np.floating) and math.isfinite(value)):
        return value
    text = "" if value is None else str(value)
    return text if text.isalnum() or _NEGATIVE_NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
