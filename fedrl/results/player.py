"""A saved policy at play in an env, and what is noted of each episode."""

from collections import deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.episodes import chooser, play
from fedrl.core.policy import Policy
from fedrl.core.spaces import check_spaces
from fedrl.core.streams import seed_of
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
        self.runner, self._epsilon = EnvRunner(env, "eval", *stream), epsilon
        self._rng = np.random.default_rng(seed_of("epsilon", *stream))
        check_spaces(self.runner.spaces, "This env", policy.spaces, "the policy")
        # The env's mask counts, and not the policy's own, since the env's arguments may have changed.
        self._choose = chooser(partial(policy.scorer, policy.layout), policy.deterministic, "eval", *stream)

    def choose(self, observation: NDArray[Any], mask: NDArray[np.bool_]) -> int:
        if self._epsilon and self._rng.random() < self._epsilon:
            return int(self._rng.choice(np.flatnonzero(mask)))
        return self._choose(observation, mask)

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
