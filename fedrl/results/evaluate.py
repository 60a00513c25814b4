"""`fedrl.evaluate`: a saved policy on fresh episodes."""

from collections import deque
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedrl.environments import Env, agent_env
from fedrl.episodes import ENDLESS_EPISODE, Stepper, seed_of
from fedrl.errors import InputError
from fedrl.federated.members import agent_entries, shares_of
from fedrl.job.load import load_job
from fedrl.job.overrides import parse_overrides
from fedrl.job.schema import Agent, Job
from fedrl.layout import Layout
from fedrl.results.scores import LONGEST_LOOP, STUCK_STEPS, is_stuck, mean_interval, rate_interval
from fedrl.results.trust import require_trust
from fedrl.runs.atomic import replacing
from fedrl.runs.location import readable
from fedrl.runs.policy import Policy, load_policy, with_policy
from fedrl.runs.trainer import Metrics

_MOST_FRAMES = 500


class _Episode(NamedTuple):
    total: float
    length: int
    success: bool | None
    stuck: bool
    gained: bool
    """It terminated, or had a positive reward."""


def evaluate(
    directory: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    episodes: int = 100,
    seed: int = 0,
    epsilon: float = 0.0,
    agent: int | str | None = None,
    video: str | PathLike[str] | None = None,
    trust: bool = False,
) -> Metrics:
    """Play a run's policy greedily, on episodes that training never saw. Scores come with 95% intervals.

    Args:
        overrides: Changes to `env` or `agents`, as `key=value` texts.
        episodes: How many, for each agent of a federation.
        epsilon: The chance of a random valid action, which frees a policy that repeats itself.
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
        policy = load_policy(run, agent, trust=trust)

    entries = agent_entries(job) or [Agent()]
    _refuse_shadowed(overrides, entries)
    if agent is not None:
        named = [entry for entry in entries if entry.name == agent]
        entries = (
            named or [entry for number, entry in enumerate(entries) if str(number) == str(agent)] or entries
        )
    if video is not None:
        _film(job, entries[0], policy, (seed, 0), epsilon, Path(video))
    played = []
    for index, entry in enumerate(entries):
        with agent_env(job, entry) as env:
            play = _player(env, policy, (seed, index), epsilon)
            played.append([play(episode, None) for episode in range(episodes)])

    result = {
        "algorithm": job.algorithm.name,
        "env": job.env.id,
        "episodes": episodes * len(entries),
        "epsilon": epsilon,
    }
    result |= _scores(played, shares_of(entries).tolist())
    if job.agents:
        result["agents"] = [
            {"name": entry.name, **_scores([own], [1.0])} for entry, own in zip(entries, played, strict=True)
        ]
    return result


def _refuse_shadowed(overrides: Sequence[str], entries: list[Agent]) -> None:
    changed = {key.split(".")[2] for key in parse_overrides(overrides) if key.startswith("env.args.")}
    for number, entry in enumerate(entries):
        if shadowed := sorted(changed & entry.args.keys()):
            raise InputError(
                f"{entry.name} sets {shadowed[0]} itself. Change agents.{number}.args.{shadowed[0]}."
            )


def _scores(played: list[list[_Episode]], shares: list[float]) -> Metrics:
    def column(name: str) -> list[list[Any]]:
        return [[getattr(episode, name) or 0 for episode in own] for own in played]

    scores: Metrics = {"episode_length": mean_interval(column("length"), shares)[0]}
    scores["eval_return"], scores["eval_return_interval"] = mean_interval(column("total"), shares)
    if any(episode.success is not None for own in played for episode in own):
        scores["success_rate"], scores["success_rate_interval"] = rate_interval(column("success"), shares)
    # Where nothing pays or ends, a loop may be the very aim, as it is for a regulator.
    avoidable = any(episode.gained for own in played for episode in own)
    return scores | {"stuck_rate": rate_interval(column("stuck"), shares)[0] if avoidable else 0.0}


def _player(
    env: Env, policy: Policy, stream: tuple[int, int], epsilon: float
) -> Callable[[int, Callable[[], object] | None], _Episode]:
    stepper = Stepper(env, "eval", *stream)
    _check_fit(policy, stepper)
    rng = np.random.default_rng(seed_of("epsilon", *stream))
    limit = (env.spec and env.spec.max_episode_steps) or ENDLESS_EPISODE

    def play(episode: int, watch: Callable[[], object] | None) -> _Episode:
        stepper.reset(episode)
        seen: deque[Any] = deque(maxlen=STUCK_STEPS + LONGEST_LOOP)
        rewards, terminated, truncated = list[float](), False, False
        while not (terminated or truncated or len(stepper.taken) >= limit or (watch and watch())):
            scores = np.where(stepper.mask, policy.scorer(policy.layout, stepper.observation), -np.inf)
            exploring = epsilon and rng.random() < epsilon
            reward, terminated, truncated = stepper.step(
                int(rng.choice(np.flatnonzero(stepper.mask)) if exploring else scores.argmax())
            )
            seen.append(stepper.observation.copy())
            rewards.append(reward)
        return _Episode(
            stepper.total,
            len(stepper.taken),
            stepper.info.get("is_success"),
            not terminated and is_stuck(seen, rewards),
            terminated or max(rewards, default=0) > 0,
        )

    return play


def _check_fit(policy: Policy, stepper: Stepper) -> None:
    def form(layout: Layout) -> Any:
        return (
            layout.paths,
            layout.shapes,
            layout.low[layout.categorical].tolist(),
            layout.high[layout.categorical].tolist(),
        )

    if form(policy.layout) != form(stepper.layout):
        raise InputError(
            f"The policy takes observations of {policy.layout.describe()}, "
            f"and this env gives {stepper.layout.describe()}."
        )
    actions = len(policy.scorer(policy.layout, stepper.observation))
    if (actions, policy.first_action) != (stepper.actions, stepper.first_action):
        raise InputError(
            f"The policy has {actions} actions from {policy.first_action}, "
            f"and this env has {stepper.env.action_space}."
        )


def _film(
    job: Job, entry: Agent, policy: Policy, stream: tuple[int, int], epsilon: float, file: Path
) -> None:
    from PIL import Image

    with agent_env(job, entry) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"{job.env.id} cannot draw itself: its metadata lists no render mode rgb_array.")
    frames = []

    def watch() -> bool:
        try:
            frames.append(Image.fromarray(np.asarray(env.render())).quantize())
        except Exception as error:
            raise InputError(f"{job.env.id} cannot draw itself for a video: {error}") from error
        return len(frames) >= _MOST_FRAMES

    with agent_env(job, entry.model_copy(update={"args": {**entry.args, "render_mode": "rgb_array"}})) as env:
        _player(env, policy, stream, epsilon)(0, watch)
        watch()
        milliseconds = max(1000 / env.metadata.get("render_fps", 30), 20)
    with replacing(file) as draft:
        frames[0].save(draft, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
