"""A trained policy and its file. Loading one needs NumPy alone, and executes nothing from the file."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedrl.errors import InputError
from fedrl.layout import Layout
from fedrl.runs import archive

POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True, eq=False)
class Table:
    """A score for each state and action."""

    scores: NDArray[np.float64]
    mask: NDArray[np.bool_]

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        state = layout.index(flat)
        return self.scores[state], self.mask[state]


@dataclass(frozen=True, eq=False)
class Policy:
    layout: Layout
    scorer: Table
    first_action: int
    stochastic: bool
    """Whether the scores are logits. If not, they are values, and the best one has probability 1."""

    @classmethod
    def tabular(
        cls, observations: Any, actions: Any, scores: NDArray[Any], mask: NDArray[np.bool_], stochastic: bool
    ) -> Self:
        return cls(Layout.of(observations), Table(scores, mask), int(actions.start), stochastic)

    def act(self, observation: Any, mask: ArrayLike | None = None) -> int:
        """The best valid action for the env's own observation. `mask` rules out more of them."""
        return self.first_action + int(self._scores(observation, mask).argmax())

    def probabilities(self, observation: Any, mask: ArrayLike | None = None) -> NDArray[np.float64]:
        """The chance of each action, in the order of the action space."""
        scores = self._scores(observation, mask).astype(np.float64)
        odds = np.exp(scores - scores.max()) if self.stochastic else np.arange(len(scores)) == scores.argmax()
        chances: NDArray[np.float64] = odds / odds.sum()
        return chances

    def _scores(self, observation: Any, mask: ArrayLike | None) -> NDArray[Any]:
        scores, valid = self.scorer(self.layout, self.layout.flatten(observation))
        if not valid.any():  # a terminal state, where no choice matters
            return np.zeros_like(scores)
        if mask is not None:
            allowed = np.asarray(mask, dtype=bool)
            if allowed.shape != scores.shape:
                raise InputError(f"The mask has shape {allowed.shape}, and there are {len(scores)} actions.")
            valid = valid & allowed
            if not valid.any():
                raise InputError("The mask leaves no valid action.")
        return np.where(valid, scores, -np.inf)


def save_policies(path: Path, shared: Policy | None, agents: Mapping[str, Policy]) -> None:
    def stored(policy: Policy) -> dict[str, Any]:
        return {
            "layout": policy.layout.stored(),
            "table": vars(policy.scorer),
            "first_action": policy.first_action,
            "stochastic": policy.stochastic,
        }

    content = {
        "shared": shared and stored(shared),
        "agents": [{"name": name, **stored(policy)} for name, policy in agents.items()],
    }
    archive.save(path, "policy", content)


def load_policy(path: str | PathLike[str], agent: int | str | None = None) -> Policy:
    """The policy of a run directory or policy file. `agent`, a number or a name, picks that agent's own."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= POLICY_FILE
    if not file.is_file():
        raise InputError(f"There is no policy at {file}.")
    content = archive.load(file, "policy")
    own = content["agents"]
    stored = content["shared"]
    if agent is not None:
        stored = next((entry for index, entry in enumerate(own) if agent in (index, entry["name"])), None)
    if stored is None and own:
        raise InputError(
            f"{file} holds a policy for each agent. Choose one with agent=0 to {len(own) - 1}, "
            f"or by name, as in agent={own[0]['name']!r}."
        )
    if stored is None:
        raise InputError(f"{file} holds one policy for all agents. Leave `agent` out.")
    return Policy(
        Layout(**stored["layout"]), Table(**stored["table"]), stored["first_action"], stored["stochastic"]
    )
