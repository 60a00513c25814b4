"""Stepping an env so that any episode can be played again from its number and its actions."""

import logging
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fedrl.core.environments import Env
from fedrl.core.finite_models import optional_model
from fedrl.core.masks import mask_method, refuse_lookalike_members, refuse_lookalikes
from fedrl.core.normalizers import refuse_normalizers
from fedrl.core.spaces import MASK_KEY, Spaces, check_spaces, valid_actions
from fedrl.core.streams import GlobalGenerators, seed_of
from fedrl.errors import InputError, NotFiniteError, RunError, failed_call
from fedrl.stopping import check_stop

log = logging.getLogger("fedrl")


class EnvRunner:
    """An env with flat observations, actions from 0, and each episode seeded from (stream, its number).

    `observation` and `mask` hold until the next call, and may be the env's own arrays: copy what you keep.
    A loop over steps is far quicker inside `with runner.generators`. A runner on a `copy_of` another's env
    shares its generators and relies on its checks, so the two are reset together and stepped in one order.
    """

    def __init__(self, env: Env, *stream: object, copy_of: "EnvRunner | None" = None) -> None:
        self.env, self.stream = env, stream
        self.generators: GlobalGenerators = copy_of.generators if copy_of else GlobalGenerators()
        self.spaces = spaces = Spaces.of(env)
        self.layout, self.first_action, self.actions = spaces.layout, spaces.first_action, spaces.actions
        self._all_valid = np.ones(self.actions, np.bool_)
        self._mask_columns, self._mask_key = self.layout.mask_columns, self.layout.mask_key
        self._mask_method: Callable[[], Any] | None = None
        self.masked = False
        """Whether the env has given an action mask."""
        self._stepped, self._checked = False, copy_of is not None
        if not self._checked:
            refuse_normalizers(env)
        self.reset(0)

    def reset(self, episode: int, stream: tuple[object, ...] | None = None) -> None:
        self.episode, self.total = episode, 0.0
        self._seeded_by = self.stream if stream is None else stream
        self.taken: list[int] = []
        seed = seed_of(*self._seeded_by, episode)
        with self.generators:
            self.generators.seed(seed)
            try:
                observation, self.info = self.env.reset(seed=seed)
                if not self._stepped:  # an attribute may exist only after a reset
                    self._mask_method = mask_method(self.env)
            except (Exception, SystemExit) as error:
                self._fail("reset()", error)
            self.observation = self.layout.flatten(observation)
            self.mask = self._read_mask(False)

    def step(self, action: int) -> tuple[float, bool, bool]:
        """The reward, and whether the episode was terminated, or truncated."""
        if not self.generators.held:
            with self.generators:
                return self.step(action)
        check_stop()
        try:
            observation, paid, terminated, truncated, info = self.env.step(self.first_action + action)
        except (Exception, SystemExit) as error:
            self._fail(
                f"step({self.first_action + action}) in step {len(self.taken) + 1} of an episode", error
            )
        reward = float(paid)
        if not math.isfinite(reward):
            raise NotFiniteError(
                f"The env gave a reward of {reward} in step {len(self.taken) + 1} of an episode."
            )
        self.observation, self.info = self.layout.flatten(observation), info
        self.total += reward
        self.taken.append(action)
        if self.masked or self._mask_key in info or not self._stepped:
            self.mask = self._read_mask(terminated or truncated)
            self._stepped = True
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
        with self.generators:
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

    def _fail(self, call: str, error: BaseException) -> NoReturn:
        if isinstance(error, InputError | RunError):  # already explained
            raise error
        raise failed_call(f"The env's {call}", error) from error

    def _read_mask(self, ended: bool) -> NDArray[np.bool_]:
        """Never empty: past a time limit the values of all actions count, and past an end none is used."""
        told = self.info.get(self._mask_key) if self._mask_key else None
        shown = self.observation[self._mask_columns] if self._mask_columns else None
        try:
            returned = self._mask_method() if self._mask_method else None
        except (Exception, SystemExit) as error:
            if not ended:  # an env need not expect the question after an episode's end
                self._fail(f"action mask after {len(self.taken)} steps of an episode", error)
            returned = None
        if told is None and shown is None and returned is None:
            if not (self._stepped or self.masked or self._checked):
                self._check_unmasked()
            return self._all_valid
        self.masked = True
        mask = valid_actions(self.actions, told, shown, returned)
        if True in mask.tolist():
            return mask
        if ended or (not self.taken and self._finite):
            return self._all_valid
        raise InputError("The env's action_mask leaves no valid action, but its episode goes on.")

    def _check_unmasked(self) -> None:
        """Up to the first step, look for a mask that the job should have named, or has misnamed."""
        if self._mask_key is None:
            return
        if self._mask_key == MASK_KEY:
            entries = {name: self.observation[columns] for name, columns in self.layout.entries.items()}
            refuse_lookalikes(entries, "observation", self.actions)
            refuse_lookalikes(self.info, "info", self.actions)
            refuse_lookalike_members(self.env, self.actions)
        elif self.taken:
            names = ", ".join(map(str, [*self.layout.entries, *self.info])) or "none"
            raise InputError(
                f"env.action_mask: the env has no entry, info key or method {self._mask_key!r}. "
                f"Its entries and keys are: {names:.300}."
            )

    @cached_property
    def _finite(self) -> bool:
        """Whether the env has a finite model, where a state with no valid action is a terminal one."""
        return optional_model(self.env.unwrapped) is not None
