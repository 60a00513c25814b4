"""The finite model that environments expose and solvers read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_RESOLUTION = 2.0**-22
"""About the least change of a probability that the digest of the dynamics sees."""
_DIGESTED: WeakValueDictionary[tuple[int, ...], "MDP"] = WeakValueDictionary()
"""By the ids of its arrays, a model that has its digest. Others with those arrays take it from there."""


class ModelTooLargeError(ValueError):
    """The env can be stepped, but its exact model would not fit in memory."""


@dataclass(frozen=True, eq=False)
class MDP:
    """A finite Markov decision process with S states, A actions and R next-state distributions.

    A state's index is the row-major index of its observation in the env's Discrete or MultiDiscrete space.
    A state with no valid action is terminal, and is worth 0.
    Models may share arrays, so treat them as read-only.
    """

    rows: csr_array
    """(R, S) float64, int32 indices. What a row lacks of 1 is the probability that the episode ends."""
    row_of: NDArray[np.int32]
    """(S, A): the row that each state and action leads to. An invalid pair may point to any row."""
    rewards: NDArray[np.float64]
    """(S, A): the expected reward. It is 0 for an invalid pair."""
    mask: NDArray[np.bool_]
    """(S, A): the valid actions."""
    initial: NDArray[np.float64]
    """(S,): the start distribution."""
    baseline: NDArray[np.int32] | None = None
    """(S,): the actions of a rule of thumb, from which a learner's way to the optimum is measured."""
    state_labels: Sequence[str] | None = None
    """What the user calls each state. None: its observation."""
    action_labels: Sequence[str] | None = None
    """What the user calls each action. None: its number."""
    time_limit: int | None = None
    """The steps after which the env truncates an episode. `model_of` sets it, and solvers ignore it."""

    @property
    def states(self) -> int:
        return int(self.mask.shape[0])

    @property
    def actions(self) -> int:
        return int(self.mask.shape[1])

    def state_names(self) -> Sequence[str]:
        """The states' labels, or else their indices as text."""
        return _names(self.state_labels, self.states)

    def action_names(self) -> Sequence[str]:
        """The actions' labels, or else their indices as text."""
        return _names(self.action_labels, self.actions)

    @cached_property
    def dynamics_digest(self) -> bytes:
        """8 bytes that stand for the transitions, mask and start, however rows are ordered or shared.

        It hashes three rounded random projections. Were each probability rounded, a large model would
        always have one so near a boundary that floating-point error could tip it over.
        """
        arrays = self.rows, self.row_of, self.mask, self.initial
        if (first := _DIGESTED.setdefault(tuple(map(id, arrays)), self)) is not self:
            return first.dynamics_digest
        rng, projections = np.random.default_rng(0), []
        for _ in range(3):
            by_state, by_successor, by_start = rng.uniform(-2, 2, (3, self.states))
            by_pair = np.where(self.mask, (self.rows @ by_successor)[self.row_of], 0.0)
            projections.append(
                by_state @ by_pair @ rng.uniform(-2, 2, self.actions) + by_start @ self.initial
            )
        rounded = np.rint([*self.mask.shape, *np.divide(projections, _RESOLUTION)]).astype("<i8")
        return sha256(rounded.tobytes() + np.packbits(self.mask).tobytes()).digest()[:8]

    def same_dynamics(self, other: "MDP") -> bool:
        """Whether the two have the same transitions, valid actions and start, to about six decimals."""
        return self.mask.shape == other.mask.shape and self.dynamics_digest == other.dynamics_digest


def _names(labels: Sequence[str] | None, count: int) -> Sequence[str]:
    return tuple(map(str, range(count))) if labels is None else labels
