"""What a federation on finite models maximises: the weighted mean of its agents' exact values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedrl.algorithms.federated.rules import Vector
from fedrl.tabular.evaluation import occupancy, policy_rewards
from fedrl.tabular.policies import softmax
from fedrl.tabular.yardstick import Yardstick
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Objective:
    models: list[MDP]
    shares: Vector
    """The normalised weights."""
    gamma: float
    entropy: float
    shared_dynamics: bool = True

    def values(self, parameters: Vector, agents: Sequence[int] | None = None) -> Vector:
        """Each agent's value of one table of logits."""
        return self._values(parameters, self.models if agents is None else [self.models[i] for i in agents])

    def own_and_mean(self, parameters: Vector, agent: int) -> Vector:
        """That agent's value, and the mean over all. It needs shared dynamics, and takes no time for each."""
        assert self.yardstick
        return self._values(parameters, [self.models[agent], self.yardstick.mdp])

    def _values(self, parameters: Vector, models: list[MDP]) -> Vector:
        mask = self.models[0].mask
        policy = softmax(parameters.reshape(mask.shape), mask)
        shared = occupancy(self.models[0], policy, self.gamma) if self.shared_dynamics else None
        values = np.empty(len(models))
        for agent, model in enumerate(models):
            visits = occupancy(model, policy, self.gamma) if shared is None else shared
            values[agent] = visits @ policy_rewards(model, policy, self.entropy)
        return values

    @cached_property
    def yardstick(self) -> Yardstick | None:
        """With shared dynamics, the mean of the values is the value of the mean reward."""
        if not self.shared_dynamics:
            return None
        rewards = np.zeros(self.models[0].mask.shape)
        for share, model in zip(self.shares, self.models, strict=True):
            rewards += share * model.rewards
        return Yardstick(replace(self.models[0], rewards=rewards), self.gamma, self.entropy)

    def scores(self, value: float) -> dict[str, float]:
        return self.yardstick.scores(value) if self.yardstick else {"value": value}

    def summary(self, value: float) -> dict[str, float]:
        if self.yardstick:
            return self.yardstick.summary(value, None)
        return {
            "value": value,
            "uniform_value": float(self.shares @ self.values(np.zeros(self.models[0].mask.shape))),
        }
