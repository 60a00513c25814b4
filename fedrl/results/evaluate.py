"""`fedrl.evaluate`: a saved policy on fresh episodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from fedrl.algorithms.federated.specs import agent_specs, shares_of
from fedrl.core.environments import agent_env
from fedrl.core.episodes import outcomes, warn_of_cuts
from fedrl.core.policy import load_policy, with_policy
from fedrl.core.sections import AgentSpec
from fedrl.core.trainer import Metrics
from fedrl.errors import InputError, exit_as_error
from fedrl.job.load import load_job
from fedrl.job.overrides import parse_overrides
from fedrl.masking import masked_errors
from fedrl.results.intervals import mean_interval, rate_interval
from fedrl.results.player import Player
from fedrl.results.trust import require_trust
from fedrl.results.video import record_video
from fedrl.storage.location import readable
from fedrl.user_code import forget_stale, user_modules


@masked_errors()
@exit_as_error()
def evaluate(
    directory: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    episodes: int = 100,
    seed: int = 0,
    epsilon: float = 0.0,
    deterministic: bool | None = None,
    agent: int | str | None = None,
    video: str | PathLike[str] | None = None,
    trust: bool = False,
) -> Metrics:
    """Play a run's policy on episodes that training never saw. Scores come with 95% intervals.

    Args:
        overrides: Changes to `env` or `agents`, as `key=value` texts.
        episodes: How many, for each agent of a federation.
        epsilon: The chance of a random valid action, which frees a policy that repeats itself.
        deterministic: Play the best action, or draw one. None: as the run's reported score did.
        agent: Play this agent's own policy on its own env, in place of the shared one on all.
        video: A GIF file for the first episode.
        trust: Import the modules that the run names.
    """
    if episodes < 1 or not 0 <= epsilon <= 1:
        raise InputError("episodes should be at least 1, and epsilon from 0 to 1.")
    if others := [
        key for key in parse_overrides(overrides) if key.partition(".")[0] not in ("env", "agents", "code")
    ]:
        raise InputError(f"{others[0]} has no effect on a trained policy. Change env.args or agents.")
    if video is not None and (Path(video).suffix != ".gif" or not Path(video).parent.is_dir()):
        raise InputError(f"The video should be a .gif file in a directory that exists, not {video}.")
    with readable(directory) as folder:
        run = with_policy(folder)
        job = load_job(run / "job.yaml", overrides)
        require_trust(job, trust)
        forget_stale(user_modules(job))
        policy = load_policy(run, agent, trust=trust)
    policy = replace(policy, deterministic=not policy.draws(deterministic))

    entries = agent_specs(job) or [AgentSpec()]
    _refuse_shadowed(overrides, entries)
    if agent is not None:
        named = [entry for entry in entries if entry.name == agent]
        entries = (
            named or [entry for number, entry in enumerate(entries) if str(number) == str(agent)] or entries
        )
    if video is not None:
        record_video(job, entries[0], partial(Player, policy, (seed, 0), epsilon), Path(video))
    played = []
    for index, entry in enumerate(entries):
        with agent_env(job, entry) as env:
            played.append(player := Player(policy, (seed, index), epsilon, env))
            player.run_episodes(episodes)

    result = {
        "algorithm": job.algorithm.name,
        "env": job.env.id,
        "episodes": episodes * len(entries),
        "epsilon": epsilon,
        "deterministic": policy.deterministic,
    }
    result |= _scores(played, shares_of(entries).tolist())
    if job.agents:
        result["agents"] = [
            {"name": entry.name, **_scores([own], [1.0])} for entry, own in zip(entries, played, strict=True)
        ]
    warn_of_cuts(result)
    return result


def _refuse_shadowed(overrides: Sequence[str], entries: list[AgentSpec]) -> None:
    changed = {key.split(".")[2] for key in parse_overrides(overrides) if key.startswith("env.args.")}
    for number, entry in enumerate(entries):
        if shadowed := sorted(changed & entry.args.keys()):
            raise InputError(
                f"{entry.name} sets {shadowed[0]} itself. Change agents.{number}.args.{shadowed[0]}."
            )


def _scores(played: list[Player], shares: list[float]) -> Metrics:
    def column(name: str) -> list[list[Any]]:
        return [[getattr(episode, name) or 0 for episode in own.episodes] for own in played]

    scores: Metrics = outcomes([episode for own in played for episode in own.episodes])
    scores["episode_length"] = mean_interval(column("length"), shares)[0]
    scores["eval_return"], scores["eval_return_interval"] = mean_interval(column("total"), shares)
    if "success_rate" in scores:
        scores["success_rate"], scores["success_rate_interval"] = rate_interval(column("success"), shares)
    # Where nothing pays or ends, a loop may be the very aim, as it is for a regulator.
    avoidable = any(own.gained for own in played)
    return scores | {
        "stuck_rate": rate_interval([own.stuck for own in played], shares)[0] if avoidable else 0.0
    }
