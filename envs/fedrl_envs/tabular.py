"""fedrl/Tabular-v0."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from fedrl_envs.arguments import checked_keywords, one_of
from fedrl_envs.csv_model import read_csv
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.labels import start_among
from fedrl_envs.mdp import MDP
from fedrl_envs.npz import LAYOUTS, read_npz

_MOST_LISTED = 10
_NOTED: set[tuple[Path, str]] = set()
"""What has been said of the files in each folder. A run makes many envs, and a federation has many files."""


class TabularEnv(FiniteEnv):
    """Your own MDP with S states and A actions, read from the .csv or .npz file at `path`.

    A .csv (or .tsv or .txt) file is UTF-8, and has one transition a row, under the headings `state`,
    `action`, `next_state`, `probability` and `reward` or their synonyms. An absent pair is an invalid action,
    and a state with no rows is terminal. States and actions are indexed in the sorted order of their labels,
    which are in `model.state_labels` and `model.action_labels`.

    An .npz file holds these arrays and no others. Nothing in it is unpickled.

    - `transitions` (S, A, S). With `layout="ass"`, the three-dimensional arrays are (A, S, S), as in
      pymdptoolbox. The default is `"sas"`: the layout is never guessed.
    - `rewards` (S, A), or (S, A, S). An expected reward of -inf marks an invalid action.
    - `initial` (S,), optional: the start distribution.
    - `mask` (S, A), optional: the valid actions. A state with none is terminal.

    Each valid pair's probabilities sum to 1. An error that rounding to three decimals explains (0.0005 an
    entry, 0.02 at most) is divided out, and a larger one is refused. Where transitions have their own
    rewards, a step pays for the one that happened.

    The argument `initial` sets the start: a state, a list of equally likely states, or a mapping from states
    to probabilities. If neither it nor the file gives one, the start is uniform over all states.

    The observation is the state's index, and `FiniteEnv` says what an invalid action does. Episodes are
    truncated at 200 steps. A faulty or oversized file raises a ValueError with its name and the cause.
    Ignored columns, terminal states, and a layout that the shape leaves open are logged to `fedrl`.
    """

    @checked_keywords
    def __init__(
        self,
        path: str | os.PathLike[str],
        layout: str | None = None,
        initial: object = None,
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"path must name a .csv or .npz file, not {path!r}")
        one_of("layout", "sas" if layout is None else layout, LAYOUTS)
        try:
            model, self._transition_rewards, notes = _read(Path(path), layout)
            if initial is not None:
                model = replace(model, initial=start_among(model.state_names(), initial))
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror or error}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        super().__init__(model, render_mode)
        for note in notes:
            if (key := (Path(path).absolute().parent, note)) not in _NOTED:
                _NOTED.add(key)
                logging.getLogger("fedrl").warning("%s: %s", Path(path).name, note)

    def _reward(self, state: int, action: int, successor: int) -> float:
        if self._transition_rewards is None:
            return super()._reward(state, action, successor)
        return float(self._transition_rewards[state * self.model.actions + action, successor])


def _read(path: Path, layout: str | None) -> tuple[MDP, csr_array | None, list[str]]:
    """The model, the rewards of its transitions, and the readings that only the file's author can check."""
    suffix, notes = path.suffix.lower(), []
    if suffix in (".xlsx", ".xls", ".ods"):
        raise ValueError('workbooks are not read; save the sheet as "CSV UTF-8"')
    if suffix not in (".csv", ".tsv", ".txt"):
        model, paid = read_npz(path, layout or "sas")
        if layout is None and model.states == model.actions > 1:
            notes.append(
                f"read with layout: sas, as {LAYOUTS['sas']}. With as many actions as states, "
                f"the shape cannot confirm that. For {LAYOUTS['ass']}, set layout: ass."
            )
    elif layout not in (None, "sas"):
        raise ValueError("layout applies only to .npz files")
    else:
        model, paid, ignored = read_csv(path)
        if ignored:
            notes.append(f"ignored columns: {_listed(ignored)}")
    if terminal := np.flatnonzero(~model.mask.any(axis=1)).tolist():
        names = model.state_names()
        notes.append(
            f"terminal states, which have no action and are worth 0: {_listed([names[i] for i in terminal])}"
        )
    return model, paid, notes


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(map(repr, names[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")
