"""Who is in a federation: the job's agents, their envs and their models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from fedrl.core.environments import agent_env, finite_model, optional_model, takes_argument
from fedrl.core.sections import AgentSpec
from fedrl.core.spaces import Layout, Spaces
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Member:
    name: str
    entry: AgentSpec
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    model: MDP | None


@dataclass(frozen=True, eq=False)
class Terms:
    """What all agents have in common, and all that a server needs to know of their envs."""

    layout: Layout
    first_action: int
    actions: int
    mask: NDArray[np.bool_] | None
    """(states, actions), if every agent has a finite model."""
    shared_dynamics: bool


def named_entries(job: Job) -> list[AgentSpec]:
    entries = [AgentSpec()] * job.agents if isinstance(job.agents, int) else job.agents or []
    return [entry.model_copy(update={"name": entry.name or f"agent-{i}"}) for i, entry in enumerate(entries)]


def agent_entries(job: Job) -> list[AgentSpec]:
    """The job's agents, each with a name, and with the tasks of a count written out."""
    entries = named_entries(job)
    if isinstance(job.agents, int) and takes_argument(job, "task") and "task" not in job.env.args:
        return [entry.model_copy(update={"args": {"task": task}}) for task, entry in enumerate(entries)]
    return entries


def shares_of(entries: Sequence[AgentSpec]) -> NDArray[np.float64]:
    weights = np.array([entry.weight for entry in entries])
    weights /= weights.max()  # so that their sum cannot overflow
    return np.asarray(weights / weights.sum())


def member_of(job: Job, entry: AgentSpec, network: bool) -> Member:
    """A `network` can do without a model that is too large, and a table cannot."""
    try:
        with agent_env(job, entry) as env:
            Spaces.of(env)
            spaces = env.observation_space, env.action_space
            return Member(str(entry.name), entry, *spaces, (optional_model if network else finite_model)(env))
    except InputError as error:
        raise InputError(f"{entry.name}: {error}") from error


def gather(job: Job, entries: Sequence[AgentSpec]) -> list[Member]:
    """Make each agent's env, and refuse an agent whose states or actions differ from the first one's."""
    members: list[Member] = []
    for entry in entries:
        members.append(member_of(job, entry, getattr(job.algorithm, "asks_for_network", False)))
        _check_alike(members[0], members[-1])
    return members


def terms_of(members: Sequence[Member]) -> Terms:
    models = [member.model for member in members if member.model is not None]
    mask = models[0].mask if len(models) == len(members) else None
    shared = mask is not None and all(models[0].same_dynamics(model) for model in models[1:])
    actions: Any = members[0].action_space
    return Terms(Layout.of(members[0].observation_space), int(actions.start), int(actions.n), mask, shared)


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
