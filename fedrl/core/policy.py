"""A trained policy and its file. Loading one needs NumPy alone, and executes nothing from the file."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedrl.core.features import Features
from fedrl.core.saved import Perceptron, SavedModule
from fedrl.core.spaces import Layout, Spaces, valid_actions
from fedrl.errors import InputError
from fedrl.storage import archive
from fedrl.storage.directory import POLICY_FILE
from fedrl.storage.inputs import relocated
from fedrl.storage.location import locate, readable_file
from fedrl.user_code import forget_stale, modules_reached

MAX_BYTES = 8 * 2**30


@dataclass(frozen=True, eq=False)
class Table:
    scores: NDArray[np.float64]
    """(states, actions)."""

    @property
    def outputs(self) -> int:
        return int(self.scores.shape[1])

    def __call__(self, layout: Layout, flat: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self.scores[layout.index(flat)])


Scorer = Table | Perceptron | SavedModule
"""Gives each action's score for a flat observation, and refuses one that is outside the layout."""
_SCORERS: dict[str, type[Scorer]] = {"table": Table, "perceptron": Perceptron, "module": SavedModule}


@dataclass(frozen=True, eq=False)
class Policy:
    layout: Layout
    scorer: Scorer
    first_action: int
    stochastic: bool
    """Whether the scores are logits. If not, they are values, and the best one has probability 1."""
    mask: NDArray[np.bool_] | None = None
    """(states, actions): the valid actions of the finite model that it was trained on."""
    deterministic: bool = True
    """Whether the run's reported score played the best action, and not one drawn from the probabilities."""
    masked: bool | None = None
    """Whether its env gave action masks, as `EnvRunner.masked` tells. None: it was not recorded."""

    @classmethod
    def tabular(
        cls, observations: Any, actions: Any, scores: NDArray[Any], mask: NDArray[np.bool_], stochastic: bool
    ) -> Self:
        return cls(Layout.of(observations), Table(scores), int(actions.start), stochastic, mask)

    @property
    def spaces(self) -> Spaces:
        return Spaces(self.layout, self.first_action, self.scorer.outputs)

    def act(self, observation: Any, mask: ArrayLike | None = None, deterministic: bool | None = None) -> int:
        """An action for the env's own observation: the best valid one, or a draw from `probabilities`.

        `mask` rules out more actions. Without `deterministic`, it plays as the run's reported score did.
        """
        scores = self.scores(observation, mask)
        if self.draws(deterministic):  # the Gumbel-max trick
            scores = scores + self._generator.gumbel(size=len(scores))
        return self.first_action + int(scores.argmax())

    def draws(self, deterministic: bool | None = None) -> bool:
        """Whether its actions are random. Those of a policy of values never are."""
        return self.stochastic and not (self.deterministic if deterministic is None else deterministic)

    def seed(self, seed: int | None = None) -> None:
        """Make the draws of `act` repeatable from here on."""
        self._generator.bit_generator.state = np.random.PCG64(seed).state

    @cached_property
    def _generator(self) -> "np.random.Generator":
        return np.random.default_rng()

    def probabilities(self, observation: Any, mask: ArrayLike | None = None) -> NDArray[np.float64]:
        """The chance of each action, in the order of the action space."""
        scores = self.scores(observation, mask).astype(np.float64)
        best = scores.argmax()
        odds = np.exp(scores - scores[best]) if self.stochastic else np.arange(len(scores)) == best
        chances: NDArray[np.float64] = odds / odds.sum()
        return chances

    def scores(self, observation: Any, mask: ArrayLike | None = None) -> NDArray[Any]:
        """Each action's logit or value, and -inf for an invalid one."""
        return self.flat_scores(self.layout.flatten(observation), mask)

    def flat_scores(self, flat: NDArray[Any], mask: ArrayLike | None = None) -> NDArray[Any]:
        scores = self.scorer(self.layout, flat)
        valid = None if self.mask is None else self.mask[self.layout.index(flat)]
        if valid is not None and not np.count_nonzero(valid):  # a terminal state, where no choice matters
            return np.zeros_like(scores)
        shown = flat[self.layout.mask_columns] if self.layout.mask_columns else None
        if mask is not None or shown is not None:
            valid = valid_actions(len(scores), valid, mask, shown)
            if not np.count_nonzero(valid):
                raise InputError("The mask leaves no valid action.")
        return scores.copy() if valid is None else np.where(valid, scores, -np.inf)


def save_policies(path: Path, shared: Policy | None, agents: Mapping[str, Policy]) -> None:
    def stored(policy: Policy) -> dict[str, Any]:
        kind = next(name for name, scorer in _SCORERS.items() if isinstance(policy.scorer, scorer))
        return {"kind": kind, **_fields(policy)}

    content = {
        "shared": shared and stored(shared),
        "agents": [{"name": name, **stored(policy)} for name, policy in agents.items()],
    }
    archive.save(path, "policy", content)


def load_policy(path: str | PathLike[str], agent: int | str | None = None, *, trust: bool = False) -> Policy:
    """The policy of a run directory or policy file. `agent`, a number or a name, picks that agent's own.

    A policy with a torch module of the user's own has to import that module, and so needs `trust`.
    """
    place = locate(path)
    source = with_policy(place) if isinstance(place, Path) and place.is_dir() else path
    with readable_file(source, POLICY_FILE) as file:
        if not file.is_file():
            raise InputError(f"There is no policy at {file}.")
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is past the limit of {MAX_BYTES:,} bytes for a policy.")
        content = archive.load(file, "policy")
        try:
            policy = _rebuilt(_chosen(file, content, agent), file)
        except (AttributeError, LookupError, TypeError) as error:
            raise InputError(f"{file} is not a fedrl policy.") from error
    scorer = policy.scorer
    if isinstance(scorer, SavedModule):
        if not trust:
            raise InputError(
                f"This policy imports {scorer.path}. Pass --trust (trust=True) if you trust that code."
            )
        forget_stale(modules_reached([scorer.path.partition(":")[0]], scorer.code))
        if scorer.code is not None and scorer.code not in sys.path:
            sys.path.insert(0, scorer.code)
        scorer.module  # noqa: B018  (fails now, and not at the first action)
    return policy


def with_policy(directory: Path) -> Path:
    """The run itself, or a search's best run."""
    if (directory / "best" / POLICY_FILE).is_file():
        return directory / "best"
    if (directory / POLICY_FILE).is_file():
        return directory
    seed = min((folder.name for folder in directory.glob("seed-*")), default=None)
    hint = f" It holds several seeds: name one, such as its {seed}/." if seed else ""
    raise InputError(f"There is no policy in {directory}.{hint}")


def _rebuilt(stored: dict[str, Any], file: Path) -> Policy:
    parts = stored["scorer"]
    if "features" in parts:
        parts["features"] = Features(**parts["features"])
    if parts.get("code"):
        parts["code"] = relocated(parts["code"], file.absolute().parents)
    stored |= {"layout": Layout(**stored["layout"]), "scorer": _SCORERS[stored["kind"]](**parts)}
    return Policy(**{field.name: stored[field.name] for field in fields(Policy) if field.name in stored})


def _chosen(file: Path, content: dict[str, Any], agent: int | str | None) -> Any:
    own, stored = content["agents"], content["shared"]
    if agent is not None:
        stored = next((entry for index, entry in enumerate(own) if agent in (index, entry["name"])), None)
        stored = stored or next((entry for index, entry in enumerate(own) if agent == str(index)), None)
    if stored is None and own:
        raise InputError(
            f"{file} holds a policy for each agent. Choose one by its name, or its number up to "
            f"{len(own) - 1}: --agent 0, or in Python agent=0."
        )
    if stored is None:
        raise InputError(f"{file} holds one policy for all agents. Leave `agent` out.")
    return stored


def _fields(value: Any) -> Any:
    """Like `dataclasses.asdict`, but with no copies of the arrays."""
    if not is_dataclass(value):
        return value
    return {field.name: _fields(getattr(value, field.name)) for field in fields(value)}
