"""Q-learning (Watkins 1989) with masks.

The n-th visit of a pair steps by 1 / (1 + (1 - gamma) (n - 1)), the rescaled linear rule (Wainwright 2019).
It forgets the starting values as 1/n, where a step of 1/n needs n^(1 - gamma). The estimate that is
reported averages each pair's iterates, the later ones more, which removes most of their noise.

Near gamma 1, most of a value is common to all pairs. A pair that is visited more learns that part sooner, and
the difference can outweigh the one between actions. So on a model all pairs take turns, and in an env, where
visits cannot be even, the common part is one number that every step teaches.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fedrl.compiling import njit
from fedrl.tabular.sampling import END, TWO_32, draw_state, random_bits

OFFSET, AVERAGE_OFFSET, LEAKED = range(3)
"""The entries of `shared` in `learn_centred`."""
_OFFSET_GAIN = 4.0


class QTable(NamedTuple):
    q: NDArray[np.float64]
    average: NDArray[np.float64]
    visits: NDArray[np.int64]

    @classmethod
    def zeros(cls, states: int, actions: int) -> Self:
        return cls(
            np.zeros((states, actions)), np.zeros((states, actions)), np.zeros((states, actions), np.int64)
        )

    def scores(self, offset: float = 0.0) -> NDArray[np.float64]:
        """The estimate. An action that was never tried ranks below all that were."""
        return np.where(self.visits > 0, self.average + offset, -np.finfo(np.float64).max)


@njit(cache=True, inline="always")
def best_value(q: Any, state: Any, mask: Any) -> Any:
    """The value of the best valid action, or 0 if there is none."""
    best = -np.inf
    for action in range(len(mask)):
        best = max(best, q[state, action] if mask[action] else -np.inf)
    return best if best > -np.inf else 0.0


@njit(cache=True, inline="always")
def choose(q: Any, state: Any, mask: Any, epsilon: float, key: Any, step: int) -> Any:
    """Epsilon-greedy over the valid actions, with ties broken at random."""
    bits = random_bits(key, 2 * step)
    exploring = np.int64(bits >> np.uint64(32)) < epsilon * TWO_32
    best = best_value(q, state, mask)
    bar = -np.inf if exploring else best
    candidates = 0
    for action in range(len(mask)):
        candidates += mask[action] & (q[state, action] >= bar)
    rank = (np.int64(bits & np.uint64(0xFFFFFFFF)) * candidates) >> 32
    chosen = passed = 0
    for action in range(len(mask) - 1):
        passed += mask[action] & (q[state, action] >= bar)
        chosen += passed <= rank
    return chosen


@njit(cache=True, inline="always", error_model="numpy")
def _averaged(average: float, iterate: float, before: int) -> float:
    return average + 4 / (4 + before) * (iterate - average)


@njit(cache=True, inline="always", error_model="numpy")
def learn(
    q: Any, average: Any, visits: Any, state: Any, action: Any, target: float, gamma: float, lr: float
) -> None:
    """Move one pair towards its target. An `lr` of 0 asks for the rescaled linear rule."""
    before = visits[state, action]
    visits[state, action] = before + 1
    q[state, action] += (lr if lr else 1 / (1 + (1 - gamma) * before)) * (target - q[state, action])
    average[state, action] = _averaged(average[state, action], q[state, action], before)


@njit(cache=True, error_model="numpy")
def learn_centred(
    q: Any,
    average: Any,
    visits: Any,
    shared: Any,
    state: int,
    action: int,
    target: float,
    terminated: bool,
    gamma: float,
    lr: float,
    step: int,
) -> None:
    """`learn` for values that are q + offset, from the `target` that q alone gives.

    This is reward centring, for episodes that may end. A step leaks
    1 - gamma of the offset, or all of it at the end. The more of the leak comes from ends, the less the
    values have in common, and the less the offset moves.
    """
    leak = 1.0 if terminated else 1 - gamma
    target -= leak * shared[OFFSET]
    shared[LEAKED] += leak
    if visits[state, action]:  # A first error tells only of the pair's starting value.
        discounted = (step + 1) * (1 - gamma) / shared[LEAKED]
        rate = discounted * _OFFSET_GAIN / (_OFFSET_GAIN + shared[LEAKED])
        shared[OFFSET] += rate * (target - q[state, action])
    shared[AVERAGE_OFFSET] = _averaged(shared[AVERAGE_OFFSET], shared[OFFSET], step)
    learn(q, average, visits, state, action, target, gamma, lr)


@njit(cache=True, error_model="numpy")
def learn_on_model(
    table: QTable,
    rewards: Any,
    sampler: Any,
    pairs: Any,
    gamma: float,
    lr: float,
    key: Any,
    start: int,
    until: int,
) -> None:
    """Take the steps from `start` to `until`. Each samples an outcome of the next of `pairs`, in a cycle."""
    q, average, visits = table
    mask, row_of, offsets, cells = sampler
    turn = start % len(pairs)
    for step in range(start, until):
        state, action = pairs[turn, 0], pairs[turn, 1]
        after = draw_state(offsets, cells, row_of[state, action], random_bits(key, step))
        future = 0.0 if after == END else best_value(q, np.uint64(after), mask[np.uint64(after)])
        learn(q, average, visits, state, action, rewards[state, action] + gamma * future, gamma, lr)
        turn = turn + 1 if turn + 1 < len(pairs) else 0
