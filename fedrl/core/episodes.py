"""Scoring a policy by playing episodes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner

if TYPE_CHECKING:
    from fedrl.core.model import Model

ENDLESS_EPISODE = 10_000
"""An evaluation cuts episodes here if the env has no time limit of its own."""

Chooser = Callable[[NDArray[Any], NDArray[np.bool_]], int]
"""(flat observation, mask) -> the action's index from 0."""


def greedy_chooser(model: "Model") -> Chooser:
    from fedrl.tabular.q_learning import first_best  # Numba, which a saved policy can do without

    return lambda observation, mask: first_best(model.predict_one(observation), 0, mask)


def play(
    runner: EnvRunner, choose: Chooser, episodes: range, watch: Callable[[float, bool], object] | None = None
) -> tuple[list[float], list[int], list[bool]]:
    """The return and length of each of these episodes, and its success where the env has `is_success`.

    `watch` is told each step's reward and whether it terminated, and cuts the episode by returning True.
    """
    spec = runner.env.spec
    limit = (spec and spec.max_episode_steps) or ENDLESS_EPISODE
    returns, lengths, successes = [], [], []
    for episode in episodes:
        runner.reset(episode)
        for _ in range(limit):
            reward, terminated, truncated = runner.step(choose(runner.observation, runner.mask))
            if (watch and watch(reward, terminated)) or terminated or truncated:
                break
        returns.append(runner.total)
        lengths.append(len(runner.taken))
        successes.append(runner.info.get("is_success"))
    reported = successes.count(None) < len(successes)
    return returns, lengths, [bool(success) for success in successes if reported]


def score(runner: EnvRunner, choose: Chooser, episodes: range) -> dict[str, float]:
    returns, _, successes = play(runner, choose, episodes)
    scores = {"eval_return": float(np.mean(returns))}
    return {**scores, "success_rate": float(np.mean(successes))} if successes else scores
