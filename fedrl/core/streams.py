"""Random streams, each named by a tuple of plain values, and the global generators that an env may use."""

# ruff: noqa: NPY002
import random
import sys
from hashlib import blake2b
from typing import Any

import numpy as np

_States = tuple[Any, Any, Any]


def seed_of(*parts: object, bits: int = 31) -> int:
    """By default it fits the seeds of every library."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> (64 - bits)


class GlobalGenerators:
    """An env's own states of `random`, `np.random` and torch's generator, which begin at `stream`.

    They are in place inside `with`, and the caller's come back after it. That swap takes 0.1 ms, and a nested
    `with` takes no time, so a loop over env steps holds them from start to end.
    """

    def __init__(self, *stream: object) -> None:
        self.held = 0
        self._stream = stream
        self._own: _States | None = None

    def __enter__(self) -> None:
        if not self.held:
            self._callers = _get_states()
            if self._own:
                _set_states(self._own)
            else:
                self.seed(seed_of("global", *self._stream))
        self.held += 1

    def __exit__(self, *_: object) -> None:
        self.held -= 1
        if not self.held:
            self._own = _get_states()
            _set_states(self._callers)

    def seed(self, seed: int) -> None:
        """Only while they are held."""
        random.seed(seed)
        np.random.seed(seed)
        if generator := _torch_generator():
            generator.manual_seed(seed + 1)  # the same seed would give NumPy's bits again


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _get_states() -> _States:
    of_numpy: Any = np.random.get_state(legacy=False)
    if "key" in (words := of_numpy["state"]):
        words["key"] = words["key"].tolist()  # which NumPy sets 20 times as fast
    generator = _torch_generator()
    return random.getstate(), of_numpy, generator and generator.get_state()


def _set_states(states: _States) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None:
        _torch_generator().set_state(states[2])
