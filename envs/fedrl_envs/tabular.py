"""fedrl/Tabular-v0."""

import os
from dataclasses import replace
from pathlib import Path

from scipy.sparse import csr_array

from fedrl_envs.arguments import checked_keywords, one_of
from fedrl_envs.csv_model import read_csv
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.labels import start_among
from fedrl_envs.mdp import MDP
from fedrl_envs.npz import LAYOUTS, read_npz


class TabularEnv(FiniteEnv):
    """Your own MDP with S states and A actions, read from the .csv or .npz file at `path`.

    A .csv (or .tsv or .txt) file is UTF-8, and has one transition a row, under the headings `state`,
    `action`, `next_state`, `probability` and `reward` or their synonyms. An absent pair is an invalid action,
    and a state with no rows is terminal. States and actions are indexed in the sorted order of their labels,
    which are in `model.state_labels` and `model.action_labels`.

    An .npz file holds these arrays and no others. Nothing in it is unpickled.

    - `transitions` (S, A, S). With `layout="ass"`, the three-dimensional arrays are (A, S, S), as in
      pymdptoolbox. The layout is never guessed.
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
    """

    @checked_keywords
    def __init__(
        self,
        path: str | os.PathLike[str],
        layout: str = "sas",
        initial: object = None,
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"path must name a .csv or .npz file, not {path!r}")
        one_of("layout", layout, LAYOUTS)
        try:
            model, self._transition_rewards = _read(Path(path), layout)
            if initial is not None:
                model = replace(model, initial=start_among(model.state_names(), initial))
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror or error}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        super().__init__(model, render_mode)

    def _reward(self, state: int, action: int, successor: int) -> float:
        if self._transition_rewards is None:
            return super()._reward(state, action, successor)
        return float(self._transition_rewards[state * self.model.actions + action, successor])


def _read(path: Path, layout: str) -> tuple[MDP, csr_array | None]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise ValueError('workbooks are not read; save the sheet as "CSV UTF-8"')
    if suffix not in (".csv", ".tsv", ".txt"):
        return read_npz(path, layout)
    if layout != "sas":
        raise ValueError("layout applies only to .npz files")
    return read_csv(path)
