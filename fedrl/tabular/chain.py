"""The Markov chain that a policy makes of a model."""

from typing import Self

import numpy as np

from fedrl.tabular._kernels import products
from fedrl.tabular._kernels.base import Bools, Floats, Indices
from fedrl.tabular._linear import DENSE_SIZE, LinearSystem
from fedrl.tabular._sparse import Sparse
from fedrl_envs.mdp import MDP

_FEW_STATES = 32
_SETTLED = 1e-8
"""The relative error of a sum over a limited number of steps."""


def check_gamma(gamma: float) -> None:
    if not 0.0 <= gamma < 1.0:
        raise ValueError(f"gamma must be at least 0 and less than 1, not {gamma}.")


def pair_tables(mdp: MDP) -> tuple[Indices, Bools]:
    """`row_of` and `mask`, laid out as the kernels take them."""
    return np.ascontiguousarray(mdp.row_of, np.int32), np.ascontiguousarray(mdp.mask)


class Chain:
    """Discounted sums along a policy's chain. Solves on one chain share their set-up and factorisation.

    The transition matrix is choices @ rows: a state picks a row, and the row picks the next state.
    Where rows are shared, rows @ choices is the same chain seen half a step later, and is far smaller.
    """

    def __init__(
        self,
        discounted: Sparse,
        gamma: float,
        halves: tuple[Sparse, Sparse] | None = None,
        total_leak: float | None = None,
    ) -> None:
        """`discounted` is gamma * the transition matrix, or gamma * rows @ choices if those are `halves`."""
        check_gamma(gamma)
        self._system, self._gamma, self._halves = LinearSystem(discounted, total_leak), gamma, halves
        self._discounted = discounted

    @classmethod
    def _of_choices(cls, choices: Sparse, rows: Sparse, gamma: float) -> Self:
        halves = _shared_rows(choices, rows)
        if halves is None:
            return cls(choices.times(rows, gamma), gamma)
        choices, rows = halves
        return cls(rows.times(choices, gamma), gamma, halves)

    @classmethod
    def of_policy(cls, mdp: MDP, policy: Floats, gamma: float) -> Self:
        """`policy` is (S, A), the probability of each action."""
        if policy.shape != mdp.mask.shape:
            raise ValueError(f"The policy has shape {policy.shape}, and the model {mdp.mask.shape}.")
        choices = products.row_choices(np.ascontiguousarray(policy, np.float64), *pair_tables(mdp))
        return cls._of_choices(Sparse(*choices), Sparse.of(mdp.rows), gamma)

    @classmethod
    def of_actions(cls, mdp: MDP, actions: Indices, gamma: float) -> Self:
        """`actions` is (S,), a valid action for each state that has one."""
        choices = products.rows_taken(np.ascontiguousarray(actions, np.int32), *pair_tables(mdp))
        return cls._of_choices(Sparse(*choices), Sparse.of(mdp.rows), gamma)

    def values(self, rewards: Floats, goal: float = 0.0, sweeps: int | None = None) -> Floats:
        """The discounted sum of `rewards` (S,) from each state.

        By default it is exact to rounding. Work may stop at a Bellman residual of `goal`. With `sweeps`,
        the result is a lower bound from at most that many backups, and no system is solved.
        """
        rewards = np.ascontiguousarray(rewards, np.float64)
        target = rewards if self._halves is None else self._halves[1].dot(rewards)
        if sweeps is None:
            solution = self._system.solve(target, goal=goal)
        else:
            solution = self._system.sweep(target, goal, sweeps)
        return solution if self._halves is None else rewards + self._gamma * self._halves[0].dot(solution)

    def estimate(self, rewards: Floats, goal: float) -> Floats | None:
        """`values` by a shortcut for chains that mix fast. It may err either way, and is None if it fails."""
        return self._system.estimate(rewards, goal) if self._halves is None else None

    def value_within(self, rewards: Floats, initial: Floats, steps: int) -> float:
        """The discounted sum of the first `steps` rewards, from the distribution `initial` (S,).

        Once the chain has mixed, the remaining terms are a geometric series, and are summed as one.
        """
        gamma, total, term = self._gamma, 0.0, np.ascontiguousarray(rewards, np.float64)
        if self._halves is not None and steps:
            choices, rows = self._halves
            total, steps = float(initial @ term), steps - 1
            term, initial = gamma * rows.dot(term), choices.spread(initial, rows.height)
        for left in range(steps, 0, -1):
            following, horizon = self._discounted.dot(term), (1 - gamma**left) / (1 - gamma)
            mean = float(initial @ term)
            # No later step changes a state's expected reward by more than this one does.
            if np.abs(following - gamma * term).max(initial=0.0) * horizon**2 <= _SETTLED * abs(total):
                return total + horizon * mean
            total, term = total + mean, following
        return total

    def occupancy(self, initial: Floats) -> Floats:
        """The discounted number of visits to each state, from the distribution `initial` (S,)."""
        initial = np.ascontiguousarray(initial, np.float64)
        if self._halves is None:
            visits = self._system.solve(initial, transposed=True)
        else:
            choices, rows = self._halves
            row_visits = self._system.solve(choices.spread(initial, rows.height), transposed=True)
            visits = initial + self._gamma * rows.spread(row_visits, choices.height)
        return np.maximum(visits, 0.0)


def _shared_rows(choices: Sparse, rows: Sparse) -> tuple[Sparse, Sparse] | None:
    """Both matrices cut down to the rows in use, if the chain over those is the cheaper one to solve."""
    states = choices.height
    if states <= _FEW_STATES:
        return None
    in_use = products.occurring(choices.columns, rows.height)
    count = int(np.count_nonzero(in_use))
    if count == len(choices.columns):
        return None
    used, lengths = np.flatnonzero(in_use).astype(np.int32), rows.lengths
    entries_by_state = lengths[choices.columns].sum()
    entries_by_row = lengths[used].sum() * len(choices.columns) / states
    if count >= min(states, DENSE_SIZE) and 2 * entries_by_row > entries_by_state:
        return None
    renumbered = np.cumsum(in_use, dtype=np.int32)[choices.columns] - 1
    selection = Sparse(np.arange(count + 1, dtype=np.int32), used, np.ones(count))
    return Sparse(choices.starts, renumbered, choices.weights), selection.times(rows)
