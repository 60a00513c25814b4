"""Proportional prioritised replay (Schaul et al. 2016), on a sum tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.algorithms.dqn.replay import Batch
from fedrl.compiling import njit
from fedrl.tabular.sampling import random_bits, uniform

_SMALLEST_ERROR = 1e-6  # so that every step can be drawn again


class Priorities:
    """Node i sums nodes 2i and 2i + 1, and slot s is node capacity + s. Node 0 is the largest seen."""

    def __init__(self, capacity: int, alpha: float) -> None:
        self.tree, self.alpha = np.zeros(2 * capacity), alpha
        self.tree[0] = 1.0

    def admit(self, slot: int) -> None:
        """A new step gets the largest priority, so that it is drawn soon."""
        _set(self.tree, slot, self.tree[0])

    def clear(self, slot: int) -> None:
        _set(self.tree, slot, 0.0)

    def draw(self, batch: Batch, key: np.uint64, update: int, beta: float) -> None:
        """One slot from each equal share of the total, with importance weights whose largest is 1."""
        _draw(self.tree, key, update, beta, batch.slots, batch.weights)

    def update(self, batch: Batch, errors: NDArray[np.float32]) -> None:
        _update(self.tree, batch.slots, errors, self.alpha)

    def get_state(self) -> dict[str, Any]:
        return {"largest": self.tree[0], "priorities": self.tree[len(self.tree) // 2 :]}

    def set_state(self, state: dict[str, Any]) -> None:
        self.tree[0], self.tree[len(self.tree) // 2 :] = state["largest"], state["priorities"]
        _rebuild(self.tree)


@njit(cache=True, inline="always")
def _set(tree: Any, slot: int, priority: float) -> None:
    """Sums are made afresh from their two parts, so rounding never builds up."""
    node, one = np.uint64(len(tree) // 2 + slot), np.uint64(1)
    tree[node] = priority
    while node > one:
        priority += tree[node ^ one]
        node >>= one
        tree[node] = priority


@njit(cache=True)
def _rebuild(tree: Any) -> None:
    for node in range(len(tree) // 2 - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@njit(cache=True)
def _draw(tree: Any, key: Any, update: int, beta: float, slots: Any, weights: Any) -> None:
    stream, capacity, size = random_bits(key, update), len(tree) // 2, len(weights)
    nodes, left = slots[0], np.empty(size)
    for row in range(size):
        nodes[row], left[row] = 1, (row + uniform(stream, row)) / size * tree[1]
    descending = True
    while descending:  # all rows go down a level together, so that their reads overlap
        descending = False
        for row in range(size):
            if nodes[row] < capacity:
                child = np.uint64(2 * nodes[row])
                right = (left[row] >= tree[child]) & (tree[child + np.uint64(1)] > 0)
                left[row] -= right * tree[child]
                nodes[row] = 2 * nodes[row] + right
                descending = True
    smallest = np.inf
    for row in range(size):
        smallest = min(smallest, tree[nodes[row]])
    for row in range(size):
        weights[row] = np.float32(smallest / tree[nodes[row]]) ** np.float32(beta)
        nodes[row] -= capacity


@njit(cache=True)
def _update(tree: Any, slots: Any, errors: Any, alpha: float) -> None:
    for row in range(len(errors)):
        priority = np.float64(np.float32(abs(errors[row]) + _SMALLEST_ERROR) ** np.float32(alpha))
        tree[0] = max(tree[0], priority)
        _set(tree, slots[0, row], priority)
