"""Waiting for Ray calls. A stop ends the wait, and a long one says who is slow.

`calls` gives each call's reference a label, such as "env runner 2".
"""

import math
from collections.abc import Mapping
from functools import partial
from time import monotonic
from typing import Any

import ray
from ray.exceptions import GetTimeoutError

from fedrl.stopping import wait_for


def wait(calls: Mapping[Any, str], count: int = 1, timeout: float | None = None) -> list[Any]:
    """Like `ray.wait`: `count` calls that have ended, or fewer after `timeout` seconds."""
    deadline = math.inf if timeout is None else monotonic() + timeout

    def poll(seconds: float) -> tuple[list[Any]] | None:
        left = max(deadline - monotonic(), 0)
        ready, _ = ray.wait(list(calls), num_returns=count, timeout=min(seconds, left))
        return (ready,) if len(ready) == count or left <= seconds else None

    return list(wait_for(poll, partial(_slow, calls))[0])


def get(calls: Mapping[Any, str]) -> list[Any]:
    """Like `ray.get`: the results in order, or the first failure."""

    def poll(seconds: float) -> tuple[list[Any]] | None:
        try:
            return (ray.get(list(calls), timeout=seconds),)
        except GetTimeoutError:
            return None

    return list(wait_for(poll, partial(_slow, calls))[0])


def _slow(calls: Mapping[Any, str]) -> str:
    _, slow = ray.wait(list(calls), num_returns=len(calls), timeout=0)
    return ", ".join(sorted({calls[call] for call in slow or calls}))
