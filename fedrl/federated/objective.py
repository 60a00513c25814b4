"""What a federation on finite models maximises: the weighted mean of its agents' exact values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedrl.federated.rules import Vector
from fedrl.tabular.evaluation import occupancy, policy_rewards
from fedrl.tabular.planning import optimal_values
from fedrl.tabular.policies import softmax
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class Objective:
    models: list[MDP]
    shares: Vector
    """The normalised weights."""
    gamma: float
    entropy: float

    @cached_property
    def shared_dynamics(self) -> bool:
        return all(self.models[0].same_dynamics(model) for model in self.models[1:])

    def values(self, parameters: Vector) -> Vector:
        """Each agent's value of one table of logits."""
        mask = self.models[0].mask
        policy = softmax(parameters.reshape(mask.shape), mask)
        shared = occupancy(self.models[0], policy, self.gamma) if self.shared_dynamics else None
        values = np.empty(len(self.models))
        for agent, model in enumerate(self.models):
            visits = occupancy(model, policy, self.gamma) if shared is None else shared
            values[agent] = visits @ policy_rewards(model, policy, self.entropy)
        return values

    @cached_property
    def uniform_value(self) -> float:
        return float(self.shares @ self.values(np.zeros(self.models[0].mask.shape)))

    @cached_property
    def optimal_value(self) -> float:
        """With shared dynamics, the mean of the values is the value of the mean reward."""
        rewards = np.zeros(self.models[0].mask.shape)
        for share, model in zip(self.shares, self.models, strict=True):
            rewards += share * model.rewards
        mean = replace(self.models[0], rewards=rewards)
        return float(mean.initial @ optimal_values(mean, self.gamma, self.entropy))
