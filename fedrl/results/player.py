"""A saved policy at play in an env, and what is noted of each episode."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import Env
from fedrl.core.episodes import Episode, chooser, run_episodes
from fedrl.core.policy import Policy
from fedrl.core.spaces import check_spaces
from fedrl.core.streams import seed_of

STUCK_STEPS = 30
LONGEST_LOOP = 12
_SAME = 1e-3  # observations that differ by no more


class Player:
    """The policy, but for a chance `epsilon` of a random valid action. `stream` decides the episodes."""

    def __init__(self, policy: Policy, stream: tuple[int, int], epsilon: float, env: Env) -> None:
        self.runner, self._epsilon = EnvRunner(env, "eval", *stream), epsilon
        self._rng = np.random.default_rng(seed_of("epsilon", *stream))
        # The env's mask counts, and not the policy's own, since the env's arguments may have changed.
        policy = replace(policy, layout=replace(policy.layout, mask_key=self.runner.layout.mask_key))
        check_spaces(self.runner.spaces, "This env", policy.spaces, "the policy")
        self._choose = chooser(partial(policy.scorer, policy.layout), not policy.draws(), "eval", *stream)
        self.episodes: list[Episode] = []
        self.stuck: list[bool] = []
        """For each episode, whether it ran out of time in a fruitless loop."""
        self.gained = False
        """Whether any episode terminated, or had a positive reward."""

    def choose(self, observation: NDArray[Any], mask: NDArray[np.bool_]) -> int:
        if self._epsilon and self._rng.random() < self._epsilon:
            return int(self._rng.choice(np.flatnonzero(mask)))
        return self._choose(observation, mask)

    def run_episodes(self, episodes: int) -> None:
        seen: deque[NDArray[Any]] = deque(maxlen=STUCK_STEPS + LONGEST_LOOP)
        rewards, terminated = list[float](), False

        def note(reward: float, ended: bool) -> None:
            nonlocal terminated
            terminated = ended
            seen.append(self.runner.observation.copy())
            rewards.append(reward)

        for episode in run_episodes(self.runner, self.choose, range(episodes), note):
            self.episodes.append(episode)
            self.stuck.append(not terminated and is_stuck(seen, rewards))
            self.gained |= terminated or max(rewards) > 0
            seen.clear()
            rewards.clear()


def is_stuck(observations: Sequence[NDArray[Any]], rewards: Sequence[float]) -> bool:
    """Whether the last steps gained nothing, and went round a short loop of observations."""
    if len(observations) < STUCK_STEPS + LONGEST_LOOP or max(rewards[-STUCK_STEPS:]) > 0:
        return False
    seen = np.array(observations, float)
    last = seen[-STUCK_STEPS:]
    earlier = (seen[-STUCK_STEPS - period : -period] for period in range(1, LONGEST_LOOP + 1))
    return any(np.abs(last - before).max() <= _SAME for before in earlier)
