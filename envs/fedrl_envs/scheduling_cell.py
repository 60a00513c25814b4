"""The fixed facts of a scheduling cell, and the rule for who may send. Simulator and model both read them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

CHANNELS = ("noma", "orthogonal", "shared")
LEVELS = 3


@dataclass(frozen=True)
class Cell:
    """All that the dynamics depend on. Each tuple has an entry for each user."""

    channel: str
    battery: int
    max_delay: tuple[int, ...]
    p_data: tuple[float, ...]
    p_energy: tuple[float, ...]

    @property
    def users(self) -> int:
        return len(self.max_delay)

    @cached_property
    def slots(self) -> tuple[tuple[int, int, int], ...]:
        """Where the observation holds each user's buffer, battery and level."""
        if self.channel == "shared":
            return (0, 1, 4), (2, 3, 4)
        return tuple((3 * user, 3 * user + 1, 3 * user + 2) for user in range(self.users))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """How many values each entry of the observation takes."""
        sizes: dict[int, int] = {}
        for slots, max_delay in zip(self.slots, self.max_delay, strict=True):
            sizes.update(zip(slots, (max_delay + 1, self.battery + 1, LEVELS), strict=True))
        return tuple(size for _, size in sorted(sizes.items()))

    @cached_property
    def group_limits(self) -> tuple[tuple[int, int, int], ...]:
        """For each user and level, the largest group of senders that the channel lets the user be in."""
        if self.channel == "shared":
            return (2, 0, 2), (0, 2, 2)
        return ((0, 1, 2) if self.channel == "noma" else (0, self.users, self.users),) * self.users


def valid_actions(limits: NDArray[np.int8]) -> NDArray[np.bool_]:
    """(..., 2^users): the groups within each member's limit (..., users). One who cannot send has limit 0."""
    users = limits.shape[-1]
    tightest = np.full((*limits.shape[:-1], 2**users), users, dtype=np.int8)
    for user in range(users):
        bit = 1 << user
        np.minimum(tightest[..., :bit], limits[..., user, None], out=tightest[..., bit : 2 * bit])
    return tightest >= np.bitwise_count(np.arange(2**users))
