"""The finite model that environments expose and solvers read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_SAME = 1e-12
"""Probabilities this close differ only by floating-point error."""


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

    def same_dynamics(self, other: "MDP") -> bool:
        """Whether the two differ in rewards at most, however their rows are ordered or shared."""
        if self.mask is not other.mask and not np.array_equal(self.mask, other.mask):
            return False
        if self.initial is not other.initial and np.abs(self.initial - other.initial).max() > _SAME:
            return False
        if self.rows is other.rows and self.row_of is other.row_of:
            return True
        shape = (self.rows.shape[0], other.rows.shape[0])
        pairs = np.ravel_multi_index((self.row_of[self.mask], other.row_of[self.mask]), shape)
        ours, theirs = np.unravel_index(np.unique(pairs), shape)
        difference = self.rows[ours] - other.rows[theirs]
        return bool((np.abs(difference.data) <= _SAME).all())


def _names(labels: Sequence[str] | None, count: int) -> Sequence[str]:
    return tuple(map(str, range(count))) if labels is None else labels
