"""Who is in a federation: the job's agents, and what their envs must have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.core.env_runner import EnvRunner
from fedrl.core.environments import agent_env, takes_argument
from fedrl.core.finite_models import finite_model, optional_model
from fedrl.core.sections import AgentSpec, Setup
from fedrl.core.spaces import Spaces, check_spaces
from fedrl.errors import InputError, RunError
from fedrl.text import listed
from fedrl_envs.mdp import MDP


class ProblemSpec(NamedTuple):
    """What all agents have in common, and all that a server needs to know of their envs."""

    spaces: Spaces
    mask: NDArray[np.bool_] | None
    """(states, actions), if every agent has a finite model."""
    shared_dynamics: bool


def named_agents(setup: Setup) -> list[AgentSpec]:
    specs = [AgentSpec()] * setup.agents if isinstance(setup.agents, int) else setup.agents or []
    return [spec.model_copy(update={"name": spec.name or f"agent-{i}"}) for i, spec in enumerate(specs)]


def agent_specs(setup: Setup) -> list[AgentSpec]:
    """The job's agents, each with a name, and with the tasks of a count written out."""
    specs = named_agents(setup)
    if isinstance(setup.agents, int) and takes_argument(setup, "task") and "task" not in setup.env.args:
        return [spec.model_copy(update={"args": {"task": task}}) for task, spec in enumerate(specs)]
    return specs


def shares_of(specs: Sequence[AgentSpec]) -> NDArray[np.float64]:
    weights = np.array([spec.weight for spec in specs])
    weights /= weights.max()  # so that their sum cannot overflow
    return np.asarray(weights / weights.sum())


def inspect_env(
    setup: Setup, spec: AgentSpec, network: bool, reset: bool = True
) -> tuple[Spaces, MDP | None]:
    """A `network` can do without a model that is too large, and a table cannot.

    An env that is `reset` also shows the masks and wrappers that training would refuse.
    """
    try:
        with agent_env(setup, spec) as env:
            spaces, model = Spaces.of(env), (optional_model if network else finite_model)(env)
            if reset and model is None:
                EnvRunner(env)
            return spaces, model
    except (InputError, RunError) as error:
        raise type(error)(f"{spec.name}: {error}") from error


def inspect_envs(setup: Setup, specs: Sequence[AgentSpec], network: bool) -> tuple[ProblemSpec, list[MDP]]:
    """Refuse an agent whose states or actions differ from the first one's. No models, unless all have one."""
    first, (spaces, ours) = str(specs[0].name), inspect_env(setup, specs[0], network)
    models = [ours]
    for spec in specs[1:]:
        own_spaces, theirs = inspect_env(setup, spec, network, reset=False)
        if ours and theirs and ours.state_labels != theirs.state_labels:
            _check_names("state", first, ours.state_names(), str(spec.name), theirs.state_names())
        if ours and theirs and ours.action_labels != theirs.action_labels:
            _check_names("action", first, ours.action_names(), str(spec.name), theirs.action_names())
        check_spaces(own_spaces, f"Agents must share their spaces: {spec.name}", spaces, first)
        if ours and theirs and len(differing := np.argwhere(ours.mask != theirs.mask)):
            state, action = differing[0]
            raise InputError(
                f"Agents must share their valid actions, but {spec.name} and {first} "
                f"differ on action {ours.action_names()[action]} in state {ours.state_names()[state]}."
            )
        models.append(theirs)
    finite = [model for model in models if model]
    if len(finite) < len(models):
        return ProblemSpec(spaces, None, False), []
    return ProblemSpec(spaces, finite[0].mask, all(map(finite[0].same_dynamics, finite[1:]))), finite


def _check_names(kind: str, first: str, ours: Sequence[str], other: str, theirs: Sequence[str]) -> None:
    """Refuse labels that would give one index two meanings. Those of a CSV file are already sorted."""
    if tuple(ours) == tuple(theirs):
        return
    differences = [
        f"only {agent} has {listed([repr(name) for name in own])}"
        for agent, names, shared in ((other, theirs, set(ours)), (first, ours, set(theirs)))
        if (own := [name for name in names if name not in shared])
    ]
    cause = ", and ".join(differences) or "they list them in different orders"
    raise InputError(f"{other} and {first} must share their {kind}s, but {cause}.")
