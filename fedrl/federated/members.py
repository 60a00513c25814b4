"""Who is in a federation: the job's agents, their envs and their models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from fedrl.environments import agent_env, finite_model, optional_model, takes_argument
from fedrl.episodes import discrete_actions
from fedrl.errors import InputError
from fedrl.job.schema import Agent, Job
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Member:
    name: str
    share: float
    """Its normalised weight."""
    entry: Agent
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    model: MDP | None


def agent_entries(job: Job) -> list[Agent]:
    """The job's agents, each with a name, and with a count written out."""
    if isinstance(job.agents, int):
        tasks = takes_argument(job, "task") and "task" not in job.env.args
        entries = [Agent(args={"task": task} if tasks else {}) for task in range(job.agents)]
    else:
        entries = job.agents or []
    return [entry.model_copy(update={"name": entry.name or f"agent-{i}"}) for i, entry in enumerate(entries)]


def gather(job: Job) -> list[Member]:
    """Make each agent's env, and refuse an agent whose states or actions differ from the first one's."""
    members: list[Member] = []
    entries = agent_entries(job)
    weights = np.array([entry.weight for entry in entries])
    weights /= weights.max()  # so that their sum cannot overflow
    model_of = optional_model if getattr(job.algorithm, "asks_for_network", False) else finite_model
    for entry, share in zip(entries, (weights / weights.sum()).tolist(), strict=True):
        try:
            with agent_env(job, entry) as env:
                spaces = env.observation_space, discrete_actions(env)
                member = Member(str(entry.name), share, entry, *spaces, model_of(env))
        except InputError as error:
            raise InputError(f"{entry.name}: {error}") from error
        members.append(member)
        _check_alike(members[0], member)
    return members


def _check_alike(first: Member, other: Member) -> None:
    if first.model is not None and other.model is not None:
        if first.model.state_labels != other.model.state_labels:
            _check_names("state", first, first.model.state_names(), other, other.model.state_names())
        if first.model.action_labels != other.model.action_labels:
            _check_names("action", first, first.model.action_names(), other, other.model.action_names())
    for kind, ours, theirs in (
        ("observations", first.observation_space, other.observation_space),
        ("actions", first.action_space, other.action_space),
    ):
        if ours != theirs:
            raise InputError(
                f"Agents must share their {kind}, but {other.name} has {theirs} and {first.name} has {ours}."
            )
    if first.model is not None and other.model is not None:
        differing = np.argwhere(first.model.mask != other.model.mask)
        if len(differing):
            state, action = differing[0]
            raise InputError(
                f"Agents must share their valid actions, but {other.name} and {first.name} "
                f"differ on action {first.model.action_names()[action]} "
                f"in state {first.model.state_names()[state]}."
            )


def _check_names(kind: str, first: Member, ours: Sequence[str], other: Member, theirs: Sequence[str]) -> None:
    """Refuse labels that would give one index two meanings. Those of a CSV file are already sorted."""
    if tuple(ours) == tuple(theirs):
        return
    differences = [
        f"only {member.name} has {', '.join(map(repr, own[:5]))}{', ...' if len(own) > 5 else ''}"
        for member, names, shared in ((other, theirs, set(ours)), (first, ours, set(theirs)))
        if (own := [name for name in names if name not in shared])
    ]
    cause = ", and ".join(differences) or "they list them in different orders"
    raise InputError(f"{other.name} and {first.name} must share their {kind}s, but {cause}.")
