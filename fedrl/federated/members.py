"""Who is in a federation: the job's agents, their envs and their models."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from fedrl.environments import finite_model, make_env, takes_argument
from fedrl.errors import InputError
from fedrl.job.schema import Agent, Job
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Member:
    name: str
    weight: float
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    model: MDP | None


def agent_entries(job: Job) -> list[Agent]:
    """The job's agents, each with a name, and with a count written out."""
    if isinstance(job.agents, int):
        tasks = takes_argument(job, "task")
        entries = [Agent(args={"task": task} if tasks else {}) for task in range(job.agents)]
    else:
        entries = job.agents or []
    return [entry.model_copy(update={"name": entry.name or f"agent-{i}"}) for i, entry in enumerate(entries)]


def gather(job: Job) -> list[Member]:
    """Make each agent's env, and refuse an agent whose states or actions differ from the first one's."""
    members: list[Member] = []
    for entry in agent_entries(job):
        try:
            with make_env(job, entry.args) as env:
                member = Member(
                    str(entry.name), entry.weight, env.observation_space, env.action_space, finite_model(env)
                )
        except InputError as error:
            raise InputError(f"{entry.name}: {error}") from error
        members.append(member)
        _check_alike(members[0], member)
    return members


def _check_alike(first: Member, other: Member) -> None:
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
                f"differ on action {action} in state {state}."
            )
