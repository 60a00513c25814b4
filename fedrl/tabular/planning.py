"""Value iteration and policy iteration, with error bounds that hold in floating point.

Both repeat one step: take the policy that is greedy for the values, and move the values towards that
policy's own. Value iteration moves them by backups, and policy iteration solves for them. Both stop
on the bound that the Bellman residual proves, never on a repeated policy, so ties cannot make them cycle.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedrl.tabular._bellman import Backup, Bellman, Values
from fedrl.tabular._kernels.base import Floats, Indices
from fedrl.tabular._linear import EPSILON
from fedrl.tabular.chain import Chain
from fedrl_envs.mdp import MDP

_SWEEPS = 48
"""The most backups under one greedy policy in a step of value iteration."""
_SWEEPING_STEPS = 32
"""The steps that value iteration takes by backups alone."""
_QUICK_STEPS = 8
"""A model that needs more steps than this is taken to mix slowly, unless it is converging fast."""
_ESTIMATING_RATE = 0.7
"""The factor by which the residual's span must fall in a step, on average, to go on with estimates."""
_PATIENCE = 50
"""Steps without a better bound, near the level of rounding, after which no better one is expected."""


@dataclass(frozen=True, eq=False)
class Solution:
    values: Floats
    """(S,): the estimate of the optimal values."""
    actions: Indices
    """(S,): the greedy action, the first of equals. It is 0 in a terminal state."""
    error_bound: float
    """No value is further than this from the optimal one."""
    loss_bound: float
    """The greedy policy loses at most this in any state. With entropy, that policy is
    softmax(action values / entropy), and `actions` are its likeliest."""
    iterations: int


class ToleranceError(ValueError):
    """Rounding keeps the bounds above the tolerance. `solution` is where the solver got to."""

    def __init__(self, tolerance: float, reachable: float, solution: Solution) -> None:
        super().__init__(tolerance, reachable, solution)
        self.tolerance, self.reachable, self.solution = tolerance, reachable, solution

    def __str__(self) -> str:
        return (
            f"A tolerance of {self.tolerance:g} cannot be proved in float64 for this model and gamma. "
            f"Ask for {self.reachable:g} or more."
        )


class Planner(ABC):
    """A solver that advances a step at a time. It is done when both bounds are within the tolerance."""

    def __init__(self, mdp: MDP, gamma: float, tolerance: float, entropy: float = 0.0) -> None:
        if not tolerance >= 0.0:
            raise ValueError(f"tolerance must be at least 0, not {tolerance}.")
        self._bellman = Bellman(mdp, gamma, entropy)
        self._tolerance = tolerance
        self.iterations = self._stalls = 0
        self._best_bound = math.inf
        self._move_to(Values(0.0, np.zeros(mdp.states)))
        self._first_residual, rewards = self._backup.largest, self._backup.residual
        # Where most states pay alike, an estimate's errors would break their ties at random.
        self._varied = 2 * int(np.count_nonzero(rewards[1:] != rewards[:-1])) > len(rewards)

    @property
    def done(self) -> bool:
        return max(self.error_bound, self.loss_bound) <= self._tolerance

    @property
    def solution(self) -> Solution:
        """The solution so far. Its bounds hold at every step."""
        backup = self._backup
        values = self._bellman.absolute(backup.values, backup.residual + self._extrapolation)
        return Solution(values, backup.actions, self.error_bound, self.loss_bound, self.iterations)

    def step(self) -> None:
        """Improve `solution`. Raises ToleranceError if that is needed and rounding prevents it."""
        if self.done:
            return
        if self._at_rounding():
            raise ToleranceError(self._tolerance, self._reachable(), self.solution)
        bellman, backup = self._bellman, self._backup
        quick = self._converging(backup)
        values = bellman.add(backup.values, self._change(backup, quick))
        self.iterations += 1
        if self.iterations > _QUICK_STEPS and not quick:
            # A bold guess may set the solver back, so guesses come at intervals that double.
            values = bellman.propagate(values, backup.noise, bold=(self.iterations - 1).bit_count() == 1)
        self._move_to(values)
        near_rounding = self._backup.largest * bellman.least_leak <= self._backup.noise
        improved = self.loss_bound < self._best_bound
        self._stalls = self._stalls + 1 if near_rounding and not improved else 0
        self._best_bound = min(self._best_bound, self.loss_bound)

    def solve(self) -> Solution:
        while not self.done:
            self.step()
        return self.solution

    def get_state(self) -> dict[str, Floats]:
        """Arrays from which a planner built with the same arguments goes on with identical bits."""
        offset, relative = self._backup.values
        return {
            "relative_values": relative.copy(),
            "offset": np.array([offset]),
            "progress": np.array([self.iterations, self._stalls, self._best_bound]),
        }

    def set_state(self, state: Mapping[str, Floats]) -> None:
        relative = np.array(state["relative_values"], np.float64)
        if relative.shape != self._backup.residual.shape:
            raise ValueError("The saved values belong to a model with another number of states.")
        iterations, stalls, best_bound = state["progress"]
        self.iterations, self._stalls, self._best_bound = int(iterations), int(stalls), float(best_bound)
        self._move_to(Values(float(state["offset"][0]), relative))

    def _converging(self, backup: Backup) -> bool:
        """Whether the residual's span has so far fallen geometrically, as where a model mixes fast."""
        bar = 2 * self._first_residual * _ESTIMATING_RATE**self.iterations
        return self._varied and backup.highest - backup.lowest <= bar

    def _change(self, backup: Backup, quick: bool) -> Floats:
        """The step in the values. As in an inexact Newton method, it is rough until the policy settles."""
        chain, residual = self._bellman.chain(backup), backup.residual
        span = backup.highest - backup.lowest
        progress = min(1.0, span / self._first_residual)
        enough = max(min(0.1 * span, 0.5 * self._tolerance * self._bellman.least_leak), 0.1 * backup.noise)
        # An estimate can overshoot, so it is trusted only for as long as the span falls geometrically.
        if quick:
            goal = max(0.5 * span * progress**1.5, enough)
            if goal > 2 * backup.noise and (change := chain.estimate(residual, goal)) is not None:
                return change
        # Where mixing is slow, a small residual can hide an error large enough to spoil the next policy.
        goal = max((0.1 if self.iterations < _QUICK_STEPS else 0.001) * span * progress, enough)
        if goal < 2 * backup.noise:
            # Chasing residuals that may be mere rounding would swing tied actions to and fro.
            residual = np.where(np.abs(residual) > backup.noise, residual, 0.0)
        return self._evaluate(chain, residual, goal)

    @abstractmethod
    def _evaluate(self, chain: Chain, residual: Floats, goal: float) -> Floats:
        """The change that takes the values towards the greedy policy's: the residual's discounted sum."""

    def _move_to(self, values: Values) -> None:
        self._backup = backup = self._bellman.backup(values)
        low, high = self._bellman.bracket(backup.lowest, backup.highest, backup.noise)
        self._extrapolation = low / 2 + high / 2
        self.loss_bound = high - low
        self.error_bound = self.loss_bound / 2 + 2 * EPSILON * (
            backup.size + backup.largest + max(high, -low)
        )

    def _at_rounding(self) -> bool:
        return self._backup.largest <= 2 * self._backup.noise or self._stalls >= _PATIENCE

    def _reachable(self) -> float:
        """A round tolerance above the bounds of any values that are as near to rounding as these."""
        residual = max(self._backup.largest, 2 * self._backup.noise)
        low, high = self._bellman.bracket(-residual, residual, self._backup.noise)
        return float(f"{1.5 * max(high - low, self.error_bound):.0e}")


class ValueIteration(Planner):
    """Modified value iteration (Puterman and Shin 1978): greedy-policy backups follow each full one.

    Where parts of a model never mix, backups gain only a factor gamma each, and at gamma 0.9999 it takes
    some 300,000 of them. So a run that outlasts `_SWEEPING_STEPS` solves for their limit from then on.
    """

    def _evaluate(self, chain: Chain, residual: Floats, goal: float) -> Floats:
        return chain.values(residual, goal, _SWEEPS if self.iterations < _SWEEPING_STEPS else None)


class PolicyIteration(Planner):
    """Howard's policy iteration, with evaluations that grow exact as the policy settles."""

    def _evaluate(self, chain: Chain, residual: Floats, goal: float) -> Floats:
        return chain.values(residual, goal)

    def limit(self) -> Floats:
        """Step until only rounding is left, and return the greedy policy's exact values."""
        while not (self.done or self._at_rounding()):
            self.step()
        backup = self._backup
        return self._bellman.absolute(backup.values, self._bellman.chain(backup).values(backup.residual))


def value_iteration(mdp: MDP, gamma: float, tolerance: float) -> Solution:
    """Values and a policy within `tolerance` of the optimum in every state, or a ToleranceError."""
    return ValueIteration(mdp, gamma, tolerance).solve()


def policy_iteration(mdp: MDP, gamma: float, tolerance: float, entropy: float = 0.0) -> Solution:
    """As `value_iteration`. With `entropy`, the optimum is that of the reward r - entropy * log(policy)."""
    return PolicyIteration(mdp, gamma, tolerance, entropy).solve()


def optimal_values(mdp: MDP, gamma: float, entropy: float = 0.0) -> Floats:
    """(S,): the optimal values, as accurately as float64 allows."""
    return PolicyIteration(mdp, gamma, 0.0, entropy).limit()
