"""Scoring a policy by playing episodes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.streams import seed_of

ENDLESS_EPISODE = 10_000
"""An evaluation cuts episodes here if the env has no time limit of its own."""

Chooser = Callable[[NDArray[Any], NDArray[np.bool_]], int]
"""(flat observation, mask) -> the action's index from 0."""


def chooser(outputs: Callable[[NDArray[Any]], NDArray[Any]], deterministic: bool, *stream: object) -> Chooser:
    """The first of the best valid actions, or a draw from the softmax over them, which `stream` decides.

    `outputs` gives each action's score for a flat observation, with shape (actions,) or (1, actions).
    """
    noise: Iterator[NDArray[np.float64]] | None = None

    def gumbels(actions: int) -> Iterator[NDArray[np.float64]]:
        rng = np.random.default_rng(seed_of("actions", *stream, bits=63))
        while True:
            yield from rng.gumbel(size=(64, actions))

    def choose(observation: NDArray[Any], mask: NDArray[np.bool_]) -> int:
        nonlocal noise
        scores = outputs(observation)
        if not deterministic:  # the Gumbel-max trick
            noise = noise or gumbels(len(mask))
            scores = scores.ravel() + next(noise)
        best = int(scores.argmax())
        if mask[best]:
            return best
        valid = mask.nonzero()[0]
        return int(valid[scores.take(valid).argmax()])

    return choose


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
