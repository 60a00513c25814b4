"""A saved policy at play in an env, and what is noted of each episode."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.episodes import play
from fedrl.core.policy import Policy
from fedrl.core.spaces import Layout
from fedrl.core.streams import seed_of
from fedrl.errors import InputError
from fedrl.results.scores import LONGEST_LOOP, STUCK_STEPS, is_stuck


class Episode(NamedTuple):
    total: float
    length: int
    success: bool | None
    stuck: bool
    gained: bool
    """It terminated, or had a positive reward."""


class Player:
    """Greedy, but for a chance `epsilon` of a random valid action. `stream` decides the episodes."""

    def __init__(self, policy: Policy, stream: tuple[int, int], epsilon: float, env: Env) -> None:
        self.runner, self._policy, self._epsilon = EnvRunner(env, "eval", *stream), policy, epsilon
        self._rng = np.random.default_rng(seed_of("epsilon", *stream))
        _check_fit(policy, self.runner)

    def choose(self, observation: NDArray[Any], mask: NDArray[np.bool_]) -> int:
        if self._epsilon and self._rng.random() < self._epsilon:
            return int(self._rng.choice(np.flatnonzero(mask)))
        # The env's mask counts, and not the policy's own, since the env's arguments may have changed.
        scores = self._policy.scorer(self._policy.layout, observation)
        best = int(scores.argmax())
        return best if mask[best] else int(np.where(mask, scores, -np.inf).argmax())

    def episode(self, number: int) -> Episode:
        seen: deque[NDArray[Any]] = deque(maxlen=STUCK_STEPS + LONGEST_LOOP)
        rewards, terminated = list[float](), False

        def note(reward: float, ended: bool) -> None:
            nonlocal terminated
            terminated = ended
            seen.append(self.runner.observation.copy())
            rewards.append(reward)

        [total], [length], successes = play(self.runner, self.choose, range(number, number + 1), note)
        stuck = not terminated and is_stuck(seen, rewards)
        return Episode(
            total, length, successes[0] if successes else None, stuck, terminated or max(rewards) > 0
        )


def _check_fit(policy: Policy, runner: EnvRunner) -> None:
    def form(layout: Layout) -> Any:
        return (
            layout.paths,
            layout.shapes,
            layout.low[layout.categorical].tolist(),
            layout.high[layout.categorical].tolist(),
        )

    if form(policy.layout) != form(runner.layout):
        raise InputError(
            f"The policy takes observations of {policy.layout.describe()}, "
            f"and this env gives {runner.layout.describe()}."
        )
    actions = len(policy.scorer(policy.layout, runner.observation))
    if (actions, policy.first_action) != (runner.actions, runner.first_action):
        raise InputError(
            f"The policy has {actions} actions from {policy.first_action}, "
            f"and this env has {runner.env.action_space}."
        )
