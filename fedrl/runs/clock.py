"""When a checkpoint that goes by the clock is due."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_SHORTEST, _LONGEST = 10.0, 600.0  # seconds between checkpoints, by default
_SHARE = 0.005  # of the time, that they may take: low, since a filling replay makes the next one dearer


class CheckpointClock:
    """Every `seconds`, or if that is None, the more rarely the longer the last checkpoint took."""

    def __init__(self, seconds: float | None) -> None:
        self._fixed = seconds
        self._due_at = monotonic() + (seconds or _SHORTEST)

    def due(self) -> bool:
        return monotonic() >= self._due_at

    @contextmanager
    def saving(self) -> Iterator[None]:
        began = monotonic()
        yield
        now = monotonic()
        self._due_at = now + (self._fixed or min(max((now - began) / _SHARE, _SHORTEST), _LONGEST))
