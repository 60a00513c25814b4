"""The base class of environments that step by sampling their model."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from fedrl_envs.base import DrawnEnv, action_index
from fedrl_envs.drawing import Image, draw_states
from fedrl_envs.mdp import MDP


class FiniteEnv(DrawnEnv):
    """Steps `model`. The observation is the state's index, and `info["action_mask"]` marks valid actions.

    An episode terminates on reaching a state with no valid action, or with the probability that a row lacks
    of 1, in which case the observation stays as it was. An invalid action leaves the state unchanged and
    pays the lowest expected reward in the model, or 0 if that is lower, so it never beats a valid one.
    """

    def __init__(self, model: MDP, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.model = self._built_model = model
        self.observation_space = Discrete[Any](model.states)
        self.action_space = Discrete[Any](model.actions)
        self.state = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        cumulative = self._cumulative_initial
        self.state = int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))
        return self.state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        state, action, mask = self.state, action_index(action, self.model.actions), self.model.mask
        if not mask[state, action]:
            terminal = not mask[state].any()
            return state, 0.0 if terminal else self._invalid_reward, terminal, False, self._info()

        successor = self._sample_successor(state, action)
        self.state = state if successor is None else successor
        terminated = successor is None or not mask[successor].any()
        return self.state, self._reward(state, action, self.state), terminated, False, self._info()

    def is_as_built(self) -> bool:
        """Whether this instance still has the model and the rewards that its class gave it."""
        return self.model is self._built_model and "_reward" not in vars(self)

    def pays_as_modelled(self) -> bool:
        """Whether what each pair's transitions pay averages to `model.rewards`."""
        if getattr(self._reward, "__func__", None) is FiniteEnv._reward:
            return True
        rows = self.model.rows
        for state, action in np.argwhere(self.model.mask).tolist():
            row = self.model.row_of[state, action]
            entries = slice(*rows.indptr[row : row + 2])
            chances = np.append(rows.data[entries], 1 - rows.data[entries].sum())
            successors = [*rows.indices[entries].tolist(), state]  # An ending leaves the state as it was.
            paid = [
                p * self._reward(state, action, to)
                for p, to in zip(chances, successors, strict=True)
                if p > 1e-12
            ]
            if not abs(sum(paid) - self.model.rewards[state, action]) <= 1e-6 * sum(map(abs, paid)):
                return False
        return True

    def _reward(self, state: int, action: int, successor: int) -> float:
        """What a transition pays. Unless that averages to `model.rewards`, the env has no model."""
        return float(self.model.rewards[state, action])

    def _draw(self) -> Image:
        return draw_states(self.model.rewards.mean(axis=1), self.state)

    def _sample_successor(self, state: int, action: int) -> int | None:
        rows, row = self.model.rows, self.model.row_of[state, action]
        begin, end = rows.indptr[row : row + 2].tolist()
        entry = begin + rows.data[begin:end].cumsum().searchsorted(self.np_random.random(), side="right")
        return int(rows.indices[entry]) if entry < end else None

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.model.mask[self.state].astype(np.int8)}

    @cached_property
    def _cumulative_initial(self) -> NDArray[np.float64]:
        return self.model.initial.cumsum()

    @cached_property
    def _invalid_reward(self) -> float:
        return min(float(self.model.rewards.min()), 0.0)
