"""The greedy policy of values that keep changing, at a cost that falls as they settle."""

import math

import numpy as np

from fedrl.tabular import _kernels
from fedrl.tabular._kernels import Floats, Indices, Mask
from fedrl.tabular._linear import EPSILON
from fedrl.tabular._sparse import Sparse


class Greedy:
    """Keeps the chosen rows in a matrix of their own, and by how much each chosen action leads.

    Until the values have drifted far enough to use up a lead, that state's other actions are not looked at
    (after Hastings' temporary action elimination). Leads allow for rounding, so a result has the same bits
    whatever came before it, and nothing here needs saving for a run to resume.
    """

    def __init__(
        self, rows: Sparse, pairs: tuple[Floats, Indices, Mask], leaks: Floats, gamma: float, room: Indices
    ) -> None:
        """`room` is the length of each state's longest row."""
        states = len(room)
        slots = np.zeros(states + 1, np.int32)
        np.cumsum(room, out=slots[1:], dtype=np.int32)
        self._model, self._gamma = (*rows, *pairs, leaks), gamma
        self.discounted = Sparse(slots, np.empty(slots[-1], np.int32), np.empty(slots[-1]))
        """gamma * the transition matrix of the latest greedy policy, padded with zeros."""
        self._actions = np.full(states, -1, np.int32)
        self._chosen = np.zeros((3, states))
        self._offset, self._relative, self._size = 0.0, np.zeros(states), 0.0
        self._leak_range = float(np.ptp(leaks)) + 8 * EPSILON if len(leaks) else 0.0
        self._operations = int(room.max(initial=0)) + 8

    def update(self, offset: float, relative: Floats, size: float) -> tuple[Floats, Indices]:
        """`_kernels.greedy` for the values offset + relative, whose magnitude is at most `size`."""
        change = relative - self._relative
        lowest, highest = float(change.min()), float(change.max())
        # No two actions' values have moved apart by more than this.
        drift = highest - lowest + self._leak_range * (abs(offset - self._offset) + max(highest, -lowest))
        drift += 4 * self._operations * (EPSILON * (size + self._size) + math.ulp(0.0))
        self._offset, self._relative, self._size = offset, relative, size
        best = _kernels.update_greedy(
            *self._model, self._gamma, offset, relative, drift, *self.discounted, self._actions, self._chosen
        )
        return best, self._actions.copy()
