"""When an exchange goes on without the agents that have not replied."""

import math
from time import monotonic
from typing import NamedTuple


class Quorum(NamedTuple):
    everyone: int
    timeout: float | None = None
    """None: every agent is waited for."""
    share: float = 1.0
    """Of everyone, that must be able to reply."""


class Deadline:
    """For one exchange. If it is not `timed`, the clock starts at the quorum, and one reply is the least.

    The rest then have the timeout, and `slack` times as long as the quorum took.
    """

    def __init__(self, quorum: Quorum, asked: int, timed: bool = True, slack: float = 1.0) -> None:
        # No more than must come if a quorum of the whole federation is alive, so that no cohort can stall it.
        needed = math.ceil(quorum.share * quorum.everyone - 1e-9) - (quorum.everyone - asked)
        self._needed = asked if quorum.timeout is None else max(needed, 0 if timed else 1)
        self._timeout, self._slack, self._began = quorum.timeout or 0.0, slack, monotonic()
        self._end = self._began + self._timeout if timed else None

    def seconds_left(self, replied: int, only_stragglers: bool) -> float:
        """How much longer to wait. A straggler missed an earlier exchange, and is still at it."""
        if replied < self._needed:
            return math.inf
        now = monotonic()
        self._end = self._end or now + self._timeout + self._slack * (now - self._began)
        return 0.0 if only_stragglers else max(self._end - now, 0.0)
