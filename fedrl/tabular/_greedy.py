"""The greedy policy of values that keep changing, at a cost that falls as they settle."""

import math

import numpy as np

from fedrl.tabular._kernels import backups, vectors
from fedrl.tabular._kernels.base import Bools, Floats, Indices
from fedrl.tabular._linear import EPSILON
from fedrl.tabular._sparse import Sparse


class Greedy:
    """Keeps the chosen rows in a matrix of their own, and by how much each chosen action leads.

    Until the values have drifted far enough to use up a lead, that state's other actions are not looked at
    (after Hastings' temporary action elimination). Leads allow for rounding, so a result has the same bits
    whatever came before it, and nothing here needs saving for a run to resume.
    """

    def __init__(
        self,
        rows: Sparse,
        pairs: tuple[Floats, Indices, Bools],
        live: Bools,
        leaks: Floats,
        gamma: float,
        slots: Indices,
    ) -> None:
        """`slots` are CSR starts with room for each state's longest row."""
        states, self._live = len(live), live
        self._model, self._gamma = (*rows, *pairs, leaks), gamma
        self.discounted = Sparse(slots, np.empty(slots[-1], np.int32), np.empty(slots[-1]))
        """gamma * the transition matrix of the latest greedy policy, padded with zeros."""
        self._actions = np.full(states, -1, np.int32)
        self._chosen = np.zeros((3, states))
        self._offset, self._relative, self._size = 0.0, np.zeros(states), 0.0
        self._leak_range = float(leaks.max(initial=1.0 - gamma) - leaks.min(initial=1.0)) + 8 * EPSILON
        self._operations = int(np.diff(slots).max(initial=0)) + 8

    def total_leak(self) -> float | None:
        """The sum of I - `discounted`, if the chosen rows' leaks give it. They leave out terminal states."""
        return float(self._chosen[2].sum()) if self._live.all() else None

    def update(self, offset: float, relative: Floats, size: float) -> tuple[Floats, Indices]:
        """`backups.greedy` for the values offset + relative, whose magnitude is at most `size`."""
        _, (lowest, highest) = vectors.difference(relative, self._relative, self._live)
        # No two actions' values have moved apart by more than this.
        drift = highest - lowest + self._leak_range * (abs(offset - self._offset) + max(highest, -lowest))
        drift += 4 * self._operations * (EPSILON * (size + self._size) + math.ulp(0.0))
        self._offset, self._relative, self._size = offset, relative, size
        best = backups.update_greedy(
            *self._model, self._gamma, offset, relative, drift, *self.discounted, self._actions, self._chosen
        )
        return best, self._actions.copy()
