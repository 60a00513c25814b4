"""The agent's counts and scores, under RLlib's result keys."""

import math
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.core.episodes import Episode, outcomes, warn_of_cuts
from fedrl.rllib.runners import Runners


def _episode_results(returns: Collection[float], lengths: Collection[int]) -> dict[str, Any]:
    """NaN before the first episode ends, since Tune wants its metric in every result."""
    return {
        f"episode_{name}_{statistic}": summarise(values) if values else math.nan
        for name, values in (("return", returns), ("len", lengths))
        for statistic, summarise in (("mean", fmean), ("min", min), ("max", max))
    }


def evaluation_results(played: Sequence[Episode]) -> dict[str, Any]:
    returns, lengths, _, _ = zip(*played, strict=True)
    scores = {**_episode_results(returns, lengths), "num_episodes": len(played), **outcomes(played)}
    warn_of_cuts(scores)
    return {"env_runners": scores}


def runner_results(runners: Runners | None) -> dict[str, int]:
    return {
        "num_healthy_workers": runners.num_healthy_remote_workers() if runners else 0,
        "num_remote_worker_restarts": runners.restarts if runners else 0,
    }


def training_results(agent: DQNAgent, steps_before: int, episodes_before: int) -> dict[str, Any]:
    stats, updates = agent.stats, agent.learner.updates
    return {
        "env_runners": {
            **_episode_results(stats.recent, agent.recent_lengths),
            "num_episodes": stats.episodes - episodes_before,
            "num_episodes_lifetime": stats.episodes,
            "num_env_steps_sampled": agent.steps - steps_before,
            "num_env_steps_sampled_lifetime": agent.steps,
            "epsilon": agent.epsilon(),
        },
        "learners": {DEFAULT_MODULE_ID: {"total_loss": stats.latest_loss(), "num_updates_lifetime": updates}},
        "num_env_steps_sampled_lifetime": agent.steps,
        "done": stats.finished is not None,
    }
