"""Exact scores on a finite model: a policy's value, and how far it is from the optimum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from fedrl.tabular.evaluation import state_values
from fedrl.tabular.planning import optimal_values
from fedrl.tabular.policies import deterministic, uniform
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Yardstick:
    mdp: MDP
    gamma: float
    entropy: float = 0.0

    @cached_property
    def optimal_value(self) -> float:
        return float(self.mdp.initial @ optimal_values(self.mdp, self.gamma, self.entropy))

    def value(self, policy: NDArray[Any]) -> float:
        return float(self.mdp.initial @ state_values(self.mdp, policy, self.gamma, self.entropy))

    def value_of_actions(self, actions: NDArray[Any]) -> float:
        return self.value(deterministic(actions, self.mdp.mask))

    def scores(self, value: float) -> dict[str, float]:
        return {"value": value, "gap": max(self.optimal_value - value, 0.0)}

    def summary(self, value: float) -> dict[str, float]:
        """The scores, and the share of the way to the optimum from the uniform policy and the baseline."""
        summary = {**self.scores(value), "optimal_value": self.optimal_value}
        start = summary["uniform_value"] = self.value(uniform(self.mdp.mask))
        starts = {"gap_closed": start}
        if self.mdp.baseline is not None:
            summary["baseline_value"] = self.value_of_actions(self.mdp.baseline)
            starts["baseline_gap_closed"] = summary["baseline_value"]
        for key, start in starts.items():
            distance = self.optimal_value - start
            # A start that is already optimal leaves no way to go.
            if distance > 1e-10 * abs(self.optimal_value):
                summary[key] = 1 - summary["gap"] / distance
        return summary
