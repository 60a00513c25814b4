"""From a job to its Gymnasium env, with every likely mistake explained."""

import inspect
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import fedrl_envs  # noqa: F401  (registers our envs)
from fedrl.core.rewards import OwnReward
from fedrl.core.sections import AgentSpec, Setup
from fedrl.core.spaces import MASK_KEY_ATTRIBUTE
from fedrl.core.streams import GlobalGenerators
from fedrl.errors import InputError
from fedrl.masking import masked_errors, resolved
from fedrl.storage.inputs import relocated

Env = gym.Env[Any, Any]


def import_user_module(code: str | None, name: str) -> Any:
    if code is not None and code not in sys.path:
        sys.path.insert(0, code)
    try:
        with GlobalGenerators("import"):
            return import_module(name)
    except Exception as error:
        raise InputError(f"Cannot import {name!r} (looked in {code} first): {_cause(error)}") from error


def import_user_modules(setup: Setup) -> None:
    for name in setup.modules:
        import_user_module(setup.code, name)


def env_spec(setup: Setup) -> EnvSpec:
    module, _, name = setup.env.id.rpartition(":")
    if module:
        import_user_module(setup.code, module)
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


def takes_argument(setup: Setup, name: str) -> bool:
    creator = _creator(setup)
    return creator is not None and name in inspect.signature(creator).parameters


@masked_errors()
def make_env(setup: Setup, args: Mapping[str, Any] | None = None, agent: str | None = None) -> Env:
    """The job's env, with `args` laid over its own. All copies of one `agent`'s env are built alike."""
    spec = env_spec(setup)
    _creator(setup)  # its module may import torch, whose generator must be there to be seeded
    args = {
        name: relocated(value, sys.path) if isinstance(value, str) else value
        for name, value in resolved({**setup.env.args, **(args or {})}).items()
    }
    try:
        with (
            warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            GlobalGenerators(setup.seed, agent),
        ):
            # We always reset first, so the wrapper that checks this would only cost time.
            env = gym.make(replace(spec, order_enforce=False), **{"disable_env_checker": True, **args})
    except Exception as error:
        cause = _cause(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"Cannot make {setup.env.id}: {cause}") from error
    if setup.env.action_mask not in (None, True):
        setattr(env, MASK_KEY_ATTRIBUTE, setup.env.action_mask)
    return env


def agent_env(setup: Setup, agent: AgentSpec, spec: EnvSpec | None = None) -> Env:
    """One agent's env. A worker passes the driver's `spec`."""
    if spec is not None:
        register(spec)
    env = make_env(setup, agent.args, agent.name)
    if agent.reward is None:
        return env
    import_user_module(setup.code, agent.reward.function.partition(":")[0])
    return OwnReward(env, agent.reward)


def _creator(setup: Setup) -> Any:
    creator = env_spec(setup).entry_point
    try:
        with (
            warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            GlobalGenerators("import"),
        ):
            return load_env_creator(creator) if isinstance(creator, str) else creator
    except Exception as error:
        raise InputError(f"Cannot make {setup.env.id}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}"
