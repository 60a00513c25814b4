"""Finds the exact model of an environment, where it has one."""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.spaces import Discrete, MultiDiscrete

from fedrl_envs.mdp import MDP
from fedrl_envs.toy_text import toy_text_model
from fedrl_envs.validation import validated

_HARMLESS_WRAPPERS = (
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
)


def model_of(env: gym.Env[Any, Any]) -> MDP | None:
    """The MDP in `env.unwrapped.model`, or else the one in a toy-text `P`. It carries the time limit.

    None if there is neither, or if a wrapper could change rewards, observations or actions.
    Raises ValueError if the env offers a model that is malformed.
    """
    limits = []
    while isinstance(env, gym.Wrapper):
        if type(env) not in _HARMLESS_WRAPPERS:
            return None
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)  # Its `spec` is None around an unregistered env.
        env = env.env
    model = _offered(env)
    return model and replace(model, time_limit=min(limits, default=None))


def _offered(env: gym.Env[Any, Any]) -> MDP | None:
    model = getattr(env, "model", None)
    if isinstance(model, MDP) and type(env).__module__.startswith("fedrl_envs."):
        return model  # Valid by construction, and validating would copy the arrays that tasks share.
    try:
        return _fitted(validated(model), env) if isinstance(model, MDP) else toy_text_model(env)
    except ValueError as error:
        raise ValueError(f"the model of {type(env).__name__}: {error}") from error


def _fitted(model: MDP, env: gym.Env[Any, Any]) -> MDP:
    for name, count, space in (
        ("states", model.states, env.observation_space),
        ("actions", model.actions, env.action_space),
    ):
        if _size(space) != count:
            raise ValueError(f"it has {count} {name}, which does not match the env's space {space}")
    return model


def _size(space: gym.Space[Any]) -> int | None:
    if isinstance(space, Discrete):
        return int(space.n)
    if isinstance(space, MultiDiscrete):
        return math.prod(int(n) for n in space.nvec.flat)
    return None
