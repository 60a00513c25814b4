"""The Bellman operator T, and the bounds on the optimum that one application of it proves.

Values are held as offset + relative. At gamma near 1 most of a value is common to all states. Keeping that
part out of the sums makes rounding scale with the differences between states, not with 1 / (1 - gamma).
"""

import math
from typing import NamedTuple

import numpy as np

from fedrl.tabular._greedy import Greedy
from fedrl.tabular._kernels import backups, vectors
from fedrl.tabular._kernels.base import Floats, Indices
from fedrl.tabular._linear import EPSILON
from fedrl.tabular._sparse import Sparse
from fedrl.tabular.chain import Chain, check_gamma, pair_tables
from fedrl.tabular.policies import softmax
from fedrl_envs.mdp import MDP


class Values(NamedTuple):
    """offset + relative in the states that have an action. In the others, both it and `relative` are 0."""

    offset: float
    relative: Floats


class Backup(NamedTuple):
    """What one application of T says of the values v."""

    values: Values
    residual: Floats
    """T v - v."""
    lowest: float
    highest: float
    """The extremes of the residual over the states that have an action."""
    noise: float
    """A bound on the rounding error of each residual."""
    size: float
    """A bound on the magnitude of v."""
    actions: Indices
    policy: Floats | None
    """The softmax policy that attains T v, where there is entropy."""

    @property
    def largest(self) -> float:
        return max(self.highest, -self.lowest)


class Bellman:
    """T v = max over actions of r + gamma P v, or the soft maximum at temperature `entropy`."""

    def __init__(self, mdp: MDP, gamma: float, entropy: float) -> None:
        check_gamma(gamma)
        if not 0.0 <= entropy < math.inf:
            raise ValueError(f"entropy must be finite and at least 0, not {entropy}.")
        self._mdp, self._gamma, self._entropy = mdp, gamma, entropy
        self._rows = Sparse.of(mdp.rows)
        self._pairs = (np.ascontiguousarray(mdp.rewards, np.float64), *pair_tables(mdp))
        self._live, slots, self._pair_entries = backups.room(self._rows.starts, *self._pairs[1:])
        # A row's leak is the share of a constant that one discounted step through it loses.
        self._leaks, self._longest_row = backups.leaks(*self._rows, self._live, gamma)
        least, most = float(self._leaks.min(initial=1.0)), float(self._leaks.max(initial=1.0 - gamma))
        self._leak_error = (self._longest_row * EPSILON) ** 2
        self.least_leak = least * (1 - 4 * EPSILON) - self._leak_error
        self._most_leak = most * (1 + 4 * EPSILON) + self._leak_error
        if not self.least_leak > 0.0:
            raise ValueError(f"At gamma {gamma} the values diverge: a row sums to 1 / gamma or more.")
        # Shared rows are better summed once each, and uneven ones would be mostly padding.
        self._greedy = None
        shared = self._pair_entries > len(self._rows.columns)
        uneven = int(slots[-1]) * np.count_nonzero(mdp.mask) > 2 * self._pair_entries * mdp.states
        if not (entropy or shared or uneven):
            self._greedy = Greedy(self._rows, self._pairs, self._live, self._leaks, gamma, slots)

    def backup(self, values: Values) -> Backup:
        offset, relative = values
        below, above = vectors.extremes(relative, self._live)
        spread = max(above, -below)
        size = abs(offset) + spread
        if self._greedy is None:
            best, actions, policy = self._by_rows(values)
        else:
            (best, actions), policy = self._greedy.update(offset, relative, size), None
        residual, (lowest, highest) = vectors.difference(best, relative, self._live)
        # A sum of n products errs by at most n * EPSILON / 2 of its terms; the rest covers single operations.
        noise = math.ulp(0.0) * (self._longest_row + 4) + abs(offset) * self._leak_error
        noise += EPSILON * (self._longest_row / 2 + 3) * spread
        noise += EPSILON * (2 * max(highest, -lowest) + 3 * abs(offset) * self._most_leak)
        noise += EPSILON * 4 * self._mdp.actions * self._entropy
        if not math.isfinite(noise + max(highest, -lowest) / self.least_leak):
            raise OverflowError("The rewards are not finite, or are too large for values in float64.")
        return Backup(values, residual, lowest, highest, noise, size, actions, policy)

    def _by_rows(self, values: Values) -> tuple[Floats, Indices, Floats | None]:
        """T v less the offset, the greedy actions and any softmax policy, with one sum for a shared row."""
        futures = backups.futures(*self._rows, values.relative, self._gamma, self._leaks, values.offset)
        best, actions = backups.greedy(*self._pairs, futures)
        if not self._entropy:
            return best, actions, None
        rewards, row_of, mask = self._pairs
        with np.errstate(over="ignore"):
            policy = softmax((rewards + futures.take(row_of) - best[:, None]) / self._entropy, mask)
        best -= self._entropy * np.log(np.where(self._live, policy[np.arange(len(best)), actions], 1.0))
        return best, actions, policy

    def bracket(self, lowest: float, highest: float, noise: float) -> tuple[float, float]:
        """Bounds on v* - T v, and on the same for the greedy policy's value, from the residual's extremes.

        They are MacQueen's, in the form that Porteus gave them for rows of unequal sum.
        """
        longest, shortest = (
            (1.0 - self.least_leak) / self.least_leak,
            (1.0 - self._most_leak) / self._most_leak,
        )
        low = min((lowest - noise) * longest, (lowest - noise) * shortest)
        high = max((highest + noise) * longest, (highest + noise) * shortest)
        margin = noise + 2 * EPSILON * max(high, -low)
        return low - margin, high + margin

    def chain(self, backup: Backup) -> Chain:
        """The greedy policy's chain. `backup` must be the latest, and the next one voids the chain."""
        if self._greedy is not None:
            return Chain(self._greedy.discounted, self._gamma, total_leak=self._greedy.total_leak())
        if backup.policy is None:
            return Chain.of_actions(self._mdp, backup.actions, self._gamma)
        return Chain.of_policy(self._mdp, backup.policy, self._gamma)

    def add(self, values: Values, change: Floats) -> Values:
        """values + change, with the offset moved to their middle."""
        relative, middle = vectors.centred_sum(values.relative, change, self._live)
        return Values(values.offset + middle, relative)

    def absolute(self, values: Values, change: Floats) -> Floats:
        """values + change as one plain array."""
        return np.where(self._live, values.offset + (values.relative + change), 0.0)

    def propagate(self, values: Values, noise: float, bold: bool) -> Values:
        """Raise values that lie below the optimum by two Gauss-Seidel sweeps, where those are cheap.

        News of a reward then crosses a corridor at once, where each greedy step moves it by one state.
        The sweeps cannot share rows, so a model that relies on sharing is left alone.
        """
        if self._pair_entries > 16 * (len(self._rows.columns) + self._mdp.mask.size):
            return values
        offset, relative = values
        raised = backups.greedy_gauss_seidel(
            *self._rows, *self._pairs, offset * self._leaks, relative, self._gamma, noise, bold
        )
        return Values(offset, raised)
