"""An env's finite model, as a job may use it."""

import zlib
from collections.abc import Iterable

import numpy as np

from fedrl.core.environments import Env
from fedrl.core.masks import mask_method
from fedrl.core.sections import Setup
from fedrl.core.spaces import mask_key
from fedrl.errors import InputError
from fedrl_envs.mdp import MDP, ModelTooLargeError
from fedrl_envs.models import NoModelError, model_of, require_model

DQN_CAN = "DQN can still train on this env."


def finite_model(env: Env) -> MDP | None:
    """The env's model, if it has one. One that is too large is refused."""
    try:
        model = model_of(env)
    except ModelTooLargeError as error:
        raise InputError(f"{str(error).rstrip('.')}. {DQN_CAN}") from error
    except ValueError as error:
        raise InputError(str(error)) from error
    return model if model is None or _same_masks(model, env) else None


def required_model(setup: Setup, env: Env, algorithm: str) -> MDP:
    try:
        if model := finite_model(env):
            return model
        require_model(env)
        raise NoModelError("its model has other valid actions than its mask method or env.action_mask gives")
    except NoModelError as why:
        raise InputError(
            f"{algorithm} needs a finite model, and {setup.env.id} has none: {why}. {DQN_CAN}"
        ) from why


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


def _same_masks(model: MDP, env: Env) -> bool:
    """False if the model has masks that the job ignores, or knows nothing of those of the env's method."""
    if (ignored := mask_key(env) is None) or mask_method(env):
        return ignored == np.array_equal(model.mask.any(axis=1), model.mask.all(axis=1))
    return True
