"""Stepping an env so that any episode can be played again from its number and its actions."""

import logging
import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.environments import Env, optional_model
from fedrl.core.spaces import MASK_KEY, Spaces, check_spaces, valid_actions
from fedrl.core.stopping import check_stop
from fedrl.core.streams import seed_of
from fedrl.errors import InputError, NotFiniteError

log = logging.getLogger("fedrl")


class EnvRunner:
    """An env with flat observations, actions from 0, and each episode seeded from (stream, its number).

    `observation` and `mask` hold until the next call, and may be the env's own arrays: copy what you keep.
    """

    def __init__(self, env: Env, *stream: object) -> None:
        self.env, self.stream = env, stream
        self.spaces = spaces = Spaces.of(env)
        self.layout, self.first_action, self.actions = spaces.layout, spaces.first_action, spaces.actions
        self._all_valid = np.ones(self.actions, np.bool_)
        self._mask_columns = self.layout.mask_columns
        self.masked = False
        """Whether the env has given an action mask."""
        self.reset(0)

    def reset(self, episode: int, stream: tuple[object, ...] | None = None) -> None:
        self.episode, self.total = episode, 0.0
        self._seeded_by = self.stream if stream is None else stream
        self.taken: list[int] = []
        observation, self.info = self.env.reset(seed=seed_of(*self._seeded_by, episode))
        self.observation = self.layout.flatten(observation)
        self.mask = self._read_mask(False)

    def step(self, action: int) -> tuple[float, bool, bool]:
        """The reward, and whether the episode was terminated, or truncated."""
        check_stop()
        observation, paid, terminated, truncated, info = self.env.step(self.first_action + action)
        reward = float(paid)
        if not math.isfinite(reward):
            raise NotFiniteError(
                f"The env gave a reward of {reward} in step {len(self.taken) + 1} of an episode."
            )
        self.observation, self.info = self.layout.flatten(observation), info
        self.total += reward
        self.taken.append(action)
        if self.masked or MASK_KEY in info:
            self.mask = self._read_mask(terminated or truncated)
        return reward, bool(terminated), bool(truncated)

    def get_state(self, cut: bool = False) -> dict[str, Any]:
        """`cut` says that a step or a reset was interrupted, and may have left half an observation."""
        return {
            "spaces": str(self.spaces),
            "stream": list(self._seeded_by),
            "episode": self.episode,
            "taken": np.array(self.taken, np.int32),
            "observation": None if cut else self.observation.copy(),
        }

    def set_state(self, state: dict[str, Any]) -> bool:
        """Play the episode again to where it was. If the env strays, begin the next and return False.

        That episode keeps the stream that it began with. Later ones take this runner's own.
        """
        check_spaces(self.spaces, "This env", state["spaces"], "the checkpoint's")
        self.reset(state["episode"], tuple(state["stream"]))
        ended = any(any(self.step(action)[1:]) for action in state["taken"].tolist())
        if not ended and (
            state["observation"] is None or np.array_equal(self.observation, state["observation"])
        ):
            return True
        log.warning(
            "The env does not follow reset(seed=...), or is not the one that was saved, "
            "so the run goes on from a new episode."
        )
        self.reset(self.episode + 1)
        return False

    def _read_mask(self, ended: bool) -> NDArray[np.bool_]:
        """Never empty: past a time limit the values of all actions count, and past an end none is used."""
        told = self.info.get(MASK_KEY)
        shown = self.observation[self._mask_columns] if self._mask_columns else None
        if told is None and shown is None:
            return self._all_valid
        self.masked = True
        mask = valid_actions(self.actions, told, shown)
        if True in mask.tolist():
            return mask
        if ended or (not self.taken and self._finite):
            return self._all_valid
        raise InputError("The env's action_mask leaves no valid action, but its episode goes on.")

    @cached_property
    def _finite(self) -> bool:
        """Whether the env has a finite model, where a state with no valid action is a terminal one."""
        return optional_model(self.env.unwrapped) is not None
