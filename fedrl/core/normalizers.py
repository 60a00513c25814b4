"""Refusing wrappers that normalise by running statistics, which no saved policy carries."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from fedrl.errors import InputError

_TRANSFORMS = re.compile("norm|standard|scal|whiten", re.IGNORECASE)
_STATISTIC = re.compile(r"(?<![a-z])(mean|mu|avg|var|variance|std|m2|sum|min|max|lo|hi|low|high)(?![a-z])")
_HOLDER = re.compile(r"(rms|normali[sz]er|scaler)\.")


def refuse_normalizers(env: gym.Env[Any, Any], begin_episode: Callable[[int], None]) -> None:
    """Statistics are running ones if the start of an episode leaves others when it is played again.

    Only an env that seems to have statistics is played.
    """
    if not any(_statistics(env)):
        return
    begin_episode(0)
    before = dict(_statistics(env))
    for episode in (1, 2, 3, 0):
        begin_episode(episode)
    for name, value in _statistics(env):
        if name in before and value != before[name]:
            raise InputError(
                f"The env normalises by running statistics ({name}), which a saved policy and its score "
                "would depend on. Remove that wrapper, since fedrl scales observations and rewards itself, "
                "or give it fixed statistics (in Gymnasium's, update_running_mean = False)."
            )


def _statistics(layer: Any) -> Iterator[tuple[str, bytes]]:
    """Numbers named like statistics, in each layer that transforms and in any layer's normaliser."""
    wraps, kind = isinstance(layer, gym.Wrapper), type(layer).__name__
    transforms = isinstance(layer, gym.ObservationWrapper | gym.RewardWrapper) or (
        wraps and _TRANSFORMS.search(kind)
    )
    for name, value in vars(layer).items():
        if not (transforms or _HOLDER.search(f"{name}.")) or isinstance(value, gym.Env | gym.Space):
            continue
        parts = {f"{name}.{key}": part for key, part in getattr(value, "__dict__", {}).items()}
        for path, part in {name: value, **parts}.items():
            if _STATISTIC.search(path) and isinstance(part, int | float | np.number | np.ndarray | None):
                yield f"{kind}.{path}", b"" if part is None else np.asarray(part).tobytes()
    if wraps:
        yield from _statistics(layer.env)
