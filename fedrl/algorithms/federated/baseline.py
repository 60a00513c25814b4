"""An agent's baseline for one round: ridge regression of returns on the inputs and the time.

Its features follow Duan et al. (2016). A rollout's baseline is fitted to the round's earlier rollouts and to
the other half of its own batch, never to itself, so it adds no bias.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import njit

Floats = NDArray[np.float64]

_MOST_INPUTS = 128  # with more, as in an image, the baseline goes by the time alone
_RIDGE = 1e-2


@njit(cache=True)
def rewards_to_go(rewards: Any, rollouts: Any, count: int, gamma: float) -> Any:
    """Steps are listed by time, and `rollouts` says which of the `count` each belongs to."""
    returns, later = np.empty(len(rewards)), np.zeros(count)
    for step in range(len(rewards) - 1, -1, -1):
        returns[step] = later[rollouts[step]] = rewards[step] + gamma * later[rollouts[step]]
    return returns


class _Sums(NamedTuple):
    gram: Floats
    moment: Floats
    lowest: float
    highest: float


class Baseline:
    def __init__(self, gamma: float, horizon: int) -> None:
        self.gamma, self.horizon = gamma, horizon

    def __call__(self, inputs: Any, times: Any, rollouts: Any, returns: Floats, earlier: list[Any]) -> Floats:
        """The baseline of each step. The sums of this batch join those of the `earlier` ones."""
        features, weights = self._features(inputs, times), self.gamma ** (times / 2)
        halves = [rollouts % 2 == 0, rollouts % 2 == 1]
        sums = [_sums(features[half], weights[half], returns[half]) for half in halves]
        baseline = np.zeros(len(returns))
        for half, other in zip(halves, reversed(sums), strict=True):
            baseline[half] = _predict(features[half], [*earlier, other])
        earlier += sums
        return baseline

    def _features(self, inputs: Any, times: Any) -> Floats:
        """The first is the return of a reward of 1 in each step that is left, and the second is constant."""
        left = 1 - self.gamma ** (self.horizon - times)
        state = np.clip(inputs, -5, 5) if inputs.shape[1] <= _MOST_INPUTS else inputs[:, :0]
        return np.column_stack([left, np.ones(len(times)), times / self.horizon, state, np.square(state)])


def _sums(features: Floats, weights: Floats, returns: Floats) -> _Sums:
    weighted = features.T * weights
    return _Sums(
        weighted @ features, weighted @ returns, returns.min(initial=np.inf), returns.max(initial=-np.inf)
    )


def _predict(features: Floats, data: list[_Sums]) -> Floats | float:
    """Kept within the returns that were seen, since a fit to a few rollouts extrapolates wildly."""
    grams, moments, lowest, highest = zip(*data, strict=True)
    gram = np.sum(grams, axis=0)
    if not gram[1, 1] > 0:
        return 0.0
    penalty = np.full(len(gram), _RIDGE * gram[1, 1])
    penalty[:2] *= 1e-7
    fitted = np.linalg.solve(gram + np.diag(penalty), np.sum(moments, axis=0))
    return np.asarray(np.clip(features @ fitted, min(lowest), max(highest)))
