"""From RLlib's ways of naming an env to a function that makes one, in any process."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry

from fedrl.core.environments import Env, registered_spec
from fedrl.errors import InputError

Creator = Callable[[EnvContext], Env]


def env_creator(env: Any) -> Creator:
    """`env` is a name from `tune.register_env`, a Gymnasium id, a class or its dotted path, or a function."""
    if callable(env):
        return env  # type: ignore[no-any-return]
    if not isinstance(env, str):
        raise InputError(
            f"FastDQN needs an env's id or class, not {env!r}: config.environment('CartPole-v1')."
        )
    if _global_registry.contains(ENV_CREATOR, env):
        return env_creator(_global_registry.get(ENV_CREATOR, env))
    module, _, name = env.rpartition(":")
    try:
        if "." in name and not module and name not in gym.registry:
            return env_creator(pkgutil.resolve_name(name))
        if module:
            pkgutil.resolve_name(module)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the env {env!r}: {error}") from error
    return partial(_from_spec, registered_spec(name))  # a spec travels, and the registry does not


def _from_spec(spec: EnvSpec, context: EnvContext) -> Env:
    return gym.make(spec, **{"disable_env_checker": True, **context})
