"""Scoring a policy by playing episodes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.streams import seed_of

LONGEST_EPISODE = 200_000
"""An evaluation gives up on an episode here, if the env has no time limit of its own."""
ENDLESS_EPISODE = 10_000
"""An episode that was given up on is scored by this many steps, and the later ones are cut there."""

Chooser = Callable[[NDArray[Any], NDArray[np.bool_]], int]
"""(flat observation, mask) -> the action's index from 0."""


class Episode(NamedTuple):
    total: float
    length: int
    success: bool | None
    cut: bool
    """The evaluation ended it, and not the env."""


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


def run_episodes(
    runner: EnvRunner, choose: Chooser, episodes: range, watch: Callable[[float, bool], object] | None = None
) -> Iterator[Episode]:
    """`watch` is told each step's reward and whether it terminated, and ends the episode if it says so."""

    def ends_within(steps: int) -> bool:
        for _ in range(steps):
            reward, terminated, truncated = runner.step(choose(runner.observation, runner.mask))
            if (watch and watch(reward, terminated)) or terminated or truncated:
                return True
        return False

    def so_far(cut: bool) -> Episode:
        success = runner.info.get("is_success")
        return Episode(runner.total, len(runner.taken), None if success is None else bool(success), cut)

    spec = runner.env.spec
    limit = (spec and spec.max_episode_steps) or ENDLESS_EPISODE
    patience, long_ones_end = LONGEST_EPISODE - limit, False
    with runner.generators:
        for number in episodes:
            runner.reset(number)
            episode = so_far(cut=not ends_within(limit))
            if episode.cut and ends_within(patience):
                episode, long_ones_end = so_far(cut=False), True
            elif episode.cut and not long_ones_end:
                patience = 0
            yield episode


def score(runner: EnvRunner, choose: Chooser, episodes: range) -> dict[str, float]:
    played = list(run_episodes(runner, choose, episodes))
    return {"eval_return": float(np.mean([episode.total for episode in played])), **outcomes(played)}


def outcomes(played: Sequence[Episode]) -> dict[str, float]:
    """`success_rate` if the env has `is_success`, and `cut_episodes` if any were cut."""
    found: dict[str, float] = {}
    if any(episode.success is not None for episode in played):
        found["success_rate"] = sum(bool(episode.success) for episode in played) / len(played)
    if cuts := sum(episode.cut for episode in played):
        found["cut_episodes"] = cuts
    return found


def warn_of_cuts(scores: Mapping[str, Any]) -> None:
    if cuts := scores.get("cut_episodes"):
        logging.getLogger("fedrl").warning(
            f"{cuts:,.0f} evaluation episodes did not end, and were cut to {ENDLESS_EPISODE:,} steps. "
            "To choose the length, set env.args.max_episode_steps."
        )
