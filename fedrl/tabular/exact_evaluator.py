"""Exact scores on a finite model: a policy's value, and how far it is from the optimum."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedrl.tabular.evaluation import state_values, value_within_limit
from fedrl.tabular.penalties import safe_actions
from fedrl.tabular.planning import optimal_values
from fedrl.tabular.policies import deterministic, uniform
from fedrl.tabular.scales import solve_by_scales
from fedrl_envs.mdp import MDP


def limit_score(value: float, within_limit: float) -> dict[str, float]:
    """`value_within_limit` for a result, unless it is as good as `value`."""
    return (
        {}
        if math.isclose(value, within_limit, rel_tol=1e-3, abs_tol=1e-12)
        else {"value_within_limit": within_limit}
    )


@dataclass(frozen=True)
class ExactEvaluator:
    mdp: MDP
    gamma: float
    entropy: float = 0.0

    @cached_property
    def optimal_values(self) -> NDArray[Any]:
        if self.entropy:
            return optimal_values(self.mdp, self.gamma, self.entropy)
        return solve_by_scales(self.mdp, self.gamma).values

    @property
    def optimal_value(self) -> float:
        return float(self.mdp.initial @ self.optimal_values)

    def value(self, policy: NDArray[Any]) -> float:
        return float(self.mdp.initial @ state_values(self.mdp, policy, self.gamma, self.entropy))

    def scores(self, value: float) -> dict[str, float]:
        return {"value": value, "gap": max(self.optimal_value - value, 0.0)}

    def within_limit(self, value: float, policy: NDArray[Any]) -> dict[str, float]:
        """What `policy`, which is worth `value`, earns before the time limit, if that differs."""
        if self.mdp.time_limit is None:
            return {}
        return limit_score(value, value_within_limit(self.mdp, policy, self.gamma, self.entropy))

    def summary(self, value: float, policy: NDArray[Any] | None) -> dict[str, float]:
        """The scores of `policy` (S, A), which is worth `value`, and how much of the gap it has closed.

        The policy is None where `value` is a mean over several.
        """
        summary = {**self.scores(value), "optimal_value": self.optimal_value}
        if policy is not None:
            summary |= self.within_limit(value, policy)
        starts = {"": ("uniform_value", uniform(self.mdp.mask))}
        if self.mdp.baseline is not None:
            starts["baseline_"] = "baseline_value", deterministic(self.mdp.baseline, self.mdp.mask)
        safe = safe_actions(self.mdp, self.optimal_values, self.gamma)
        for prefix, (key, start) in starts.items():
            summary[key] = start_value = self.value(start)
            if start[~safe].any():
                # From a start that pays a huge penalty, any policy would seem to have closed the gap.
                kept = (start > 0) & safe
                start_value = self.value(uniform(np.where(kept.any(axis=1, keepdims=True), kept, safe)))
            distance = self.optimal_value - start_value
            # A start that is already optimal leaves no way to go.
            if distance > 1e-10 * abs(self.optimal_value):
                summary[f"{prefix}gap_closed"] = 1 - summary["gap"] / distance
        return summary
