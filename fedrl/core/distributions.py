"""Distributions over actions, one for each row of a network's outputs."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import njit
from fedrl.tabular.policies import softmax, surprisal
from fedrl.tabular.sampling import uniform

Rows = NDArray[np.float64]


class Categorical:
    """The softmax of the `logits` over the `valid` actions. Both have the shape (rows, actions)."""

    def __init__(self, logits: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        self.logits, self.valid = logits, valid

    @cached_property
    def probabilities(self) -> Rows:
        return softmax(self.logits.astype(float), self.valid)

    def sample(self, key: int, first: int, out: NDArray[np.int64]) -> None:
        """Write an action for each row, from the numbers of the random stream `key` from `first` on."""
        _sample(self.logits, self.valid, key, first, out)

    def mode(self) -> NDArray[np.intp]:
        return np.asarray(np.where(self.valid, self.logits, -np.inf).argmax(axis=1))

    def log_probability(self, actions: NDArray[np.int64]) -> Rows:
        logits, rows = self.logits.astype(float), np.arange(len(actions))
        best = self.mode()  # whose probability cannot underflow
        return np.asarray(logits[rows, actions] - logits[rows, best] + np.log(self.probabilities[rows, best]))

    def entropy(self) -> Rows:
        return np.asarray((self.probabilities * surprisal(self.probabilities)).sum(axis=1))

    def log_probability_gradient(self, actions: NDArray[np.int64], weights: Rows) -> Rows:
        """Of sum(weights * log_probability(actions)), by the logits."""
        gradient = -self.probabilities
        gradient[np.arange(len(actions)), actions] += 1
        return gradient * weights[:, None]

    def entropy_gradient(self, weights: Rows) -> Rows:
        """Of sum(weights * entropy()), by the logits."""
        excess = surprisal(self.probabilities) - self.entropy()[:, None]
        return self.probabilities * excess * weights[:, None]


@njit(cache=True)
def _sample(logits: Any, valid: Any, key: int, first: int, actions: Any) -> None:
    odds = np.empty(logits.shape[1])
    for row in range(len(logits)):
        top, total = -np.inf, 0.0
        for action in range(len(odds)):
            top = max(top, logits[row, action] if valid[row, action] else -np.inf)
        for action in range(len(odds)):
            odds[action] = np.exp(logits[row, action] - top) if valid[row, action] else 0.0
            total += odds[action]
        left, actions[row] = uniform(key, first + row), np.argmax(valid[row])
        for action in range(len(odds)):
            if left >= 0 and odds[action] > 0:
                actions[row] = action
            left -= odds[action] / total
