"""What a federation on finite models maximises: the weighted mean of its agents' exact values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.core.distributions import Categorical
from fedrl.core.evaluator import PROGRESS, Episodes
from fedrl.core.trainer import Metrics
from fedrl.tabular import policies
from fedrl.tabular.evaluation import occupancy, policy_rewards, value_within_limit
from fedrl.tabular.exact_evaluator import ExactEvaluator
from fedrl_envs.mdp import MDP


@dataclass(frozen=True)
class MeanValue:
    models: list[MDP]
    shares: Array
    """The normalised weights."""
    gamma: float
    entropy: float
    shared_dynamics: bool = True

    def rows(
        self, logits: Array, deterministic: bool, episodes: Episodes, agents: Sequence[int]
    ) -> list[Metrics]:
        """These agents' values of a table. Agent -1 has the mean reward, and needs shared dynamics.

        Ways to play are chosen by the rewards alone. A report has the value within the time limit too.
        """
        table = Categorical(logits.reshape(self.models[0].mask.shape), self.models[0].mask)
        policy = policies.deterministic(table.mode(), table.valid) if deterministic else table.probabilities
        entropy = 0.0 if episodes.stream == "choose" else self.entropy
        models = [
            self.exact_evaluator.mdp if agent < 0 and self.exact_evaluator else self.models[agent]
            for agent in agents
        ]
        shared = occupancy(models[0], policy, self.gamma) if self.shared_dynamics else None
        rows = []
        for model in models:
            visits = occupancy(model, policy, self.gamma) if shared is None else shared
            rows.append({"value": float(visits @ policy_rewards(model, policy, entropy))})
            if episodes.stream == "report" and model.time_limit is not None:
                rows[-1]["value_within_limit"] = value_within_limit(model, policy, self.gamma, entropy)
        return rows

    @cached_property
    def exact_evaluator(self) -> ExactEvaluator | None:
        """With shared dynamics, the mean of the values is the value of the mean reward."""
        if not self.shared_dynamics:
            return None
        rewards = np.zeros(self.models[0].mask.shape)
        for share, model in zip(self.shares, self.models, strict=True):
            rewards += share * model.rewards
        return ExactEvaluator(replace(self.models[0], rewards=rewards), self.gamma, self.entropy)

    def compared(self, value: float, final: bool) -> Metrics:
        """The value beside the optimum, where that is known, and at the end beside the uniform policy."""
        if self.exact_evaluator:
            return self.exact_evaluator.summary(value, None) if final else self.exact_evaluator.scores(value)
        if not final:
            return {}
        rows = self.rows(np.zeros(self.models[0].mask.shape), False, PROGRESS, range(len(self.models)))
        return {"uniform_value": float(self.shares @ [row["value"] for row in rows])}
