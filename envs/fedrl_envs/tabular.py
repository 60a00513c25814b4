"""fedrl/Tabular-v0."""

import os
from pathlib import Path

from fedrl_envs.arguments import checked_keywords, one_of
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.npz import LAYOUTS, read_npz


class TabularEnv(FiniteEnv):
    """Your own MDP with S states and A actions, read from the .npz file at `path`.

    The file holds these arrays and no others. Nothing in it is unpickled.

    - `transitions` (S, A, S). Each valid pair's row sums to 1. An error that rounding to three decimals
      explains (0.0005 an entry, 0.02 at most) is divided out, and a larger one is refused.
    - `rewards` (S, A), or (S, A, S), where a step pays the reward of the transition that happened.
      An expected reward of -inf marks an invalid action.
    - `initial` (S,), optional: the start distribution, uniform by default.
    - `mask` (S, A), optional: the valid actions. A state with none is terminal.

    With `layout="ass"`, the three-dimensional arrays are (A, S, S), as in pymdptoolbox. The layout is never
    guessed. The observation is the state's index, and `FiniteEnv` says what an invalid action does.
    Episodes are truncated at 200 steps. A faulty file raises a ValueError with its name and the cause.
    """

    @checked_keywords
    def __init__(
        self, path: str | os.PathLike[str], layout: str = "sas", render_mode: str | None = None
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"path must name an .npz file, not {path!r}")
        one_of("layout", layout, LAYOUTS)
        try:
            model, self._transition_rewards = read_npz(Path(path), layout)
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror or error}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        super().__init__(model, render_mode)

    def _reward(self, state: int, action: int, successor: int) -> float:
        if self._transition_rewards is None:
            return super()._reward(state, action, successor)
        return float(self._transition_rewards[state * self.model.actions + action, successor])
