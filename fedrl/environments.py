"""From a job to its Gymnasium env, with every likely mistake explained."""

import inspect
import sys
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

import fedrl_envs  # noqa: F401  (registers our envs)
from fedrl.errors import InputError
from fedrl.job.paths import relocated
from fedrl.job.schema import Agent, Job
from fedrl.rewards import OwnReward
from fedrl_envs.mdp import MDP, ModelTooLargeError
from fedrl_envs.models import model_of

Env = gym.Env[Any, Any]
DQN_CAN = "DQN can still train on this env."


def import_user_module(job: Job, name: str) -> Any:
    if job.code is not None and job.code not in sys.path:
        sys.path.insert(0, job.code)
    try:
        return import_module(name)
    except Exception as error:
        raise InputError(f"Cannot import {name!r} (looked in {job.code} first): {_cause(error)}") from error


def import_user_modules(job: Job) -> None:
    for name in job.modules:
        import_user_module(job, name)


def env_spec(job: Job) -> EnvSpec:
    module, _, name = job.env.id.rpartition(":")
    if module:
        import_user_module(job, module)
    return registered_spec(name)


def registered_spec(name: str) -> EnvSpec:
    if name not in gym.registry:
        nearest = get_close_matches(name, gym.registry, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "Name an env of your own as module:Id."
        raise InputError(f"env.id: no env is registered as {name!r}. {hint}")
    return gym.registry[name]


def register(spec: EnvSpec) -> None:
    """Know an env here too. The script that registered it in the driver does not run in workers."""
    gym.registry.setdefault(spec.id, spec)


def takes_argument(job: Job, name: str) -> bool:
    creator: Any = env_spec(job).entry_point
    try:
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
    except Exception as error:
        raise InputError(f"Cannot make {job.env.id}: {_cause(error)}") from error
    return creator is not None and name in inspect.signature(creator).parameters


def make_env(job: Job, args: Mapping[str, Any] | None = None) -> Env:
    """The job's env, with `args` laid over its own."""
    spec = env_spec(job)
    args = {
        name: relocated(value, sys.path) if isinstance(value, str) else value
        for name, value in {**job.env.args, **(args or {})}.items()
    }
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            # We always reset first, so the wrapper that checks this would only cost time.
            return gym.make(replace(spec, order_enforce=False), **{"disable_env_checker": True, **args})
    except Exception as error:
        cause = _cause(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"Cannot make {job.env.id}: {cause}") from error


def agent_env(job: Job, agent: Agent, spec: EnvSpec | None = None) -> Env:
    """One agent's env. A worker passes the driver's `spec`."""
    if spec is not None:
        register(spec)
    env = make_env(job, agent.args)
    if agent.reward is None:
        return env
    import_user_module(job, agent.reward.function.partition(":")[0])
    return OwnReward(env, agent.reward)


def finite_model(env: Env) -> MDP | None:
    """The env's model, if it has one. One that is too large is refused."""
    try:
        return model_of(env)
    except ModelTooLargeError as error:
        raise InputError(f"{str(error).rstrip('.')}. {DQN_CAN}") from error
    except ValueError as error:
        raise InputError(str(error)) from error


def required_model(job: Job, env: Env) -> MDP:
    model = finite_model(env)
    if model is None:
        raise InputError(f"{job.algorithm.name} needs a finite model, and {job.env.id} has none. {DQN_CAN}")
    return model


def optional_model(env: Env) -> MDP | None:
    """The env's model, for a learner that can also do without one."""
    try:
        return finite_model(env)
    except InputError as error:
        if isinstance(error.__cause__, ModelTooLargeError):
            return None
        raise


def checksum(models: Iterable[MDP]) -> int:
    total = 0
    for model in models:
        for array in (
            model.rewards,
            model.mask,
            model.row_of,
            model.initial,
            model.rows.data,
            model.rows.indices,
        ):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}"
