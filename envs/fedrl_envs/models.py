"""Finds the exact model of an environment, where it has one."""

import math
from dataclasses import replace
from inspect import getattr_static, isfunction
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.spaces import Discrete, MultiDiscrete

from fedrl_envs.base import DrawnEnv
from fedrl_envs.finite_env import FiniteEnv
from fedrl_envs.mdp import MDP, ModelTooLargeError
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
_MODELLED = ("fedrl_envs.", "gymnasium.envs.toy_text.")
"""The packages whose envs offer a model of their own rules."""
_RULES = (
    "step",
    "reset",
    "model",
    "_mask",
    "_info",
    "_sample_successor",
    "_invalid_reward",
    "_cumulative_initial",
)
"""What decides the course of an episode in those envs."""


class NoModelError(Exception):
    """The env has no model that describes it. The message says why."""


def model_of(env: gym.Env[Any, Any]) -> MDP | None:
    """The MDP in `env.unwrapped.model`, or else the one in a toy-text `P`, with the env's time limit.

    None if there is neither, or if a wrapper or an override could change rewards, observations or actions.
    Raises ValueError if the env offers a model that is malformed.
    """
    try:
        return require_model(env)
    except NoModelError:
        return None


def require_model(env: gym.Env[Any, Any]) -> MDP:
    """As `model_of`, but with a NoModelError in place of None."""
    limits = []
    while isinstance(env, gym.Wrapper):
        if type(env) not in _HARMLESS_WRAPPERS:
            raise NoModelError(
                f"the wrapper {type(env).__name__} may change rewards, observations or actions"
            )
        _check_rules(env)
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)  # Its `spec` is None around an unregistered env.
        env = env.env
    _check_rules(env)
    try:
        return replace(_offered(env), time_limit=min(limits, default=None))
    except ModelTooLargeError:
        raise
    except ValueError as error:
        raise ValueError(f"the model of {type(env).__name__}: {error}") from error


def _check_rules(env: gym.Env[Any, Any]) -> None:
    """Refuse an env that no longer plays by the rules from which its model was made."""
    own = type(env)
    base = next(
        (cls for cls in own.__mro__ if cls.__module__.startswith(_MODELLED) and cls is not DrawnEnv), own
    )
    for name in _RULES:
        if (rule := getattr_static(base, name, None)) is None:
            continue
        if getattr_static(own, name) is not rule:
            raise NoModelError(
                f"{own.__name__} overrides {name}, so the model of {base.__name__} may not describe it"
            )
        if isfunction(rule) and vars(env).get(name, rule.__get__(env)) != rule.__get__(env):
            raise NoModelError(f"{name} was replaced on an instance of {own.__name__}")


def _offered(env: gym.Env[Any, Any]) -> MDP:
    model = getattr(env, "model", None)
    if not isinstance(model, MDP):
        if getattr(env, "fickle_passenger", False):
            raise NoModelError("its table P leaves out the fickle passenger")
        if (model := toy_text_model(env)) is None:
            raise NoModelError("it has neither an MDP in `model` nor a toy-text table in `P`")
        return model
    ours = type(env).__module__.startswith("fedrl_envs.") and type(env) is not FiniteEnv
    if ours and (not isinstance(env, FiniteEnv) or env.is_as_built()):
        return model  # Valid by construction, and validating would copy the arrays that tasks share.
    model = _fitted(validated(model), env)
    if isinstance(env, FiniteEnv) and not env.pays_as_modelled():
        raise NoModelError(f"the steps of {type(env).__name__} pay other rewards than its model's")
    return model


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
