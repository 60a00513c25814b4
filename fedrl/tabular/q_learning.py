"""Q-learning (Watkins 1989) with masks.

The n-th visit of a pair steps by 1 / (1 + (1 - gamma) (n - 1)), the rescaled linear rule (Wainwright 2019).
It forgets the starting values as 1/n, where a step of 1/n needs n^(1 - gamma). The estimate that is
reported averages each pair's iterates, the later ones more, which removes most of their noise.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fedrl.tabular.sampling import END, TWO_32, draw_state, random_bits


class QTable(NamedTuple):
    q: NDArray[np.float64]
    average: NDArray[np.float64]
    visits: NDArray[np.int64]

    @classmethod
    def zeros(cls, states: int, actions: int) -> Self:
        return cls(
            np.zeros((states, actions)), np.zeros((states, actions)), np.zeros((states, actions), np.int64)
        )

    def scores(self) -> NDArray[np.float64]:
        """The estimate. An action that was never tried ranks below all that were."""
        return np.where(self.visits > 0, self.average, -np.finfo(np.float64).max)


@njit(cache=True, inline="always")
def best_value(q: Any, state: Any, mask: Any) -> Any:
    """The value of the best valid action, or 0 if there is none."""
    best = -np.inf
    for action in range(len(mask)):
        best = max(best, q[state, action] if mask[action] else -np.inf)
    return best if best > -np.inf else 0.0


@njit(cache=True)
def first_best(q: Any, state: Any, mask: Any) -> int:
    """The greedy action: the first of the best valid ones."""
    best = best_value(q, state, mask)
    for action in range(len(mask)):
        if mask[action] and not q[state, action] < best:
            return action
    return 0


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
def learn(
    q: Any, average: Any, visits: Any, state: Any, action: Any, target: float, gamma: float, lr: float
) -> None:
    """Move one pair towards its target. An `lr` of 0 asks for the rescaled linear rule."""
    before = visits[state, action]
    visits[state, action] = before + 1
    q[state, action] += (lr if lr else 1 / (1 + (1 - gamma) * before)) * (target - q[state, action])
    average[state, action] += 4 / (4 + before) * (q[state, action] - average[state, action])


@njit(cache=True, error_model="numpy")
def learn_on_model(
    table: QTable,
    rewards: Any,
    sampler: Any,
    live: Any,
    gamma: float,
    lr: float,
    epsilon: float,
    key: Any,
    state: int,
    step: int,
    until: int,
) -> int:
    """Learn on from `state` at `step`, and return the state at `until`.

    Episodes last two effective horizons. They begin in turn from the start distribution and from any of the
    `live` states, so that states off the policy's path get their values too.
    """
    q, average, visits = table
    mask, row_of, offsets, cells = sampler
    length = int(max(2 / (1 - gamma), 100))
    left = -step % length
    while step < until:
        if state == END or left == 0:
            bits = random_bits(~np.uint64(key), step)
            state = draw_state(offsets, cells, len(offsets) - 2, bits)
            if state == END or bits >> np.uint64(63):
                state = live[np.int64(random_bits(bits, 0) >> np.uint64(1)) % len(live)]
            left = length - step % length
        here = np.uint64(state)
        action = np.uint64(choose(q, here, mask[here], epsilon, key, step))
        state = draw_state(offsets, cells, row_of[here, action], random_bits(key, 2 * step + 1))
        future = 0.0 if state == END else best_value(q, np.uint64(state), mask[np.uint64(state)])
        learn(q, average, visits, here, action, rewards[here, action] + gamma * future, gamma, lr)
        step += 1
        left -= 1
    return state
