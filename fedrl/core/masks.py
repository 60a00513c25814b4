"""Finding an env's action mask, wherever its library's convention puts it."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fedrl.core.normalizers import layers
from fedrl.core.spaces import MASK_KEY, mask_key
from fedrl.errors import InputError

_METHODS = ("action_masks", "action_mask", "get_action_mask", "get_action_masks", "valid_action_mask")
_LIKE_A_MASK = re.compile("mask|legal|valid|avail|allow|feasible|forbid", re.IGNORECASE)
_OF_ACTIONS = re.compile("action|move", re.IGNORECASE)
_RULED = "((il)?legal|(in)?valid|avail(able)?|allowed|(in)?feasible|forbidden|possible)"
_LIKE_A_MASK_METHOD = re.compile(
    f"(get|compute|current|list)?({_RULED}(action|move)s|{_RULED}?((action|move)s?)?masks?)", re.IGNORECASE
)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """What reads the mask from a method or an attribute of the env, or of one of its wrappers."""
    key = mask_key(env)
    for name in _METHODS if key == MASK_KEY else [key] if key else []:
        if not env.has_wrapper_attr(name):
            continue
        found = env.get_wrapper_attr(name)
        if _takes_no_arguments(found):
            return found  # type: ignore[no-any-return]
        if np.shape(found) == (env.action_space.n,):
            return partial(env.get_wrapper_attr, name)
    return None


def refuse_lookalikes(entries: Mapping[Any, Any], place: str, actions: int) -> None:
    """A mask that went unheeded would let a learner profit from forbidden actions."""
    for name, value in entries.items():
        if not (_LIKE_A_MASK.search(str(name)) and isinstance(value, list | tuple | set | np.ndarray)):
            continue
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else list(value)
        if not all(isinstance(item, int | float | np.number | np.bool_) for item in items):
            continue
        flags = len(items) == actions and set(items) <= {0, 1}
        if flags or (items and _OF_ACTIONS.search(str(name)) and all(item % 1 == 0 for item in items)):
            remedy = f"set env.action_mask: {name}" if flags else f"give info[{MASK_KEY!r}] in its place"
            raise InputError(
                f"{name!r} in the env's {place} looks like an action mask. If it is one, {remedy}, with 1 "
                "for each valid action and 0 for each other. If not, set env.action_mask: false."
            )


def refuse_lookalike_members(env: Any, actions: int) -> None:
    """A method is judged by its name alone, since calling it could change the env."""
    for layer in layers(env):
        for name in dir(layer):
            by_name = _LIKE_A_MASK_METHOD.fullmatch(name.replace("_", ""))
            if name.startswith("_") or name.isupper() or not (by_name or _LIKE_A_MASK.search(name)):
                continue
            member = None
            with suppress(Exception):  # a property need not work yet
                member = getattr(layer, name)
            if by_name and _takes_no_arguments(member):
                raise InputError(
                    f"The env's method {name}() looks like an action mask. If it returns 1 for each valid "
                    f"action and 0 for each other, set env.action_mask: {name}. If it lists actions, add a "
                    "method action_masks() that returns such flags. If neither, set env.action_mask: false."
                )
            refuse_lookalikes({name: member}, "attributes", actions)


def _takes_no_arguments(member: Any) -> bool:
    try:
        inspect.signature(member).bind()
    except (TypeError, ValueError):  # no method, or one such as Taxi's action_mask(state)
        return False
    return True
