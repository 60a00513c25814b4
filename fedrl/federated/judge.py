"""Scoring a federation's policy for each agent: exactly on models, and else by the agents' own episodes."""

from collections.abc import Sequence

import numpy as np

from fedrl.federated.families import Family
from fedrl.federated.messages import Agents, ScoreRequest
from fedrl.federated.objective import Objective
from fedrl.federated.rules import Vector
from fedrl.job.schema import Evaluation
from fedrl.runs.trainer import Metrics
from fedrl_envs.mdp import MDP


class Judge:
    def __init__(self, family: Family, shares: Vector, models: list[MDP]) -> None:
        """Without the `models`, agents that have them say their own exact values."""
        self.family, self.shares, self.objective = family, shares, None
        settings, shared = family.settings, family.terms.shared_dynamics
        if family.on_model and models:
            self.objective = Objective(models, shares, settings.gamma, settings.entropy, shared)
        self.key, self.plural = ("value", "values") if family.on_model else ("eval_return", "returns")
        self.reports = frozenset({"gap"} if self.objective and shared else ())
        if not family.on_model:
            self.reports = frozenset({"eval_return", "success_rate"})

    def request(self, parameters: Vector, evaluation: Evaluation, final: bool) -> ScoreRequest:
        """The final episodes had no part in a decision to stop."""
        if final:
            return ScoreRequest(parameters, evaluation.episodes, evaluation.reported_episodes)
        return ScoreRequest(parameters, 0, evaluation.episodes)

    def table(
        self,
        parameters: Vector,
        agents: Agents,
        evaluation: Evaluation,
        final: bool,
        asked: Sequence[int] | None = None,
    ) -> Vector:
        """A row for each agent asked: its score and its success rate. What is not known is NaN."""
        asked = range(len(self.shares)) if asked is None else asked
        table = np.full((len(self.shares), 2), np.nan)
        if self.objective:
            table[asked, 0] = self.objective.values(self.family.logits(parameters), asked)
        else:
            replies = agents.ask(self.request(parameters, evaluation, final), asked)
            table[replies.agents] = replies.vectors.reshape(-1, 2)
        return table[asked]

    def mean(self, scores: Vector) -> float:
        """Weighted, over the agents whose score is known."""
        known = np.isfinite(scores)
        return float(self.shares[known] @ scores[known] / self.shares[known].sum()) if known.any() else np.nan

    def overall(self, table: Vector, final: bool) -> Metrics:
        score, success = self.mean(table[:, 0]), self.mean(table[:, 1])
        if self.objective:
            return self.objective.summary(score) if final else self.objective.scores(score)
        return {self.key: score} | ({} if np.isnan(success) else {"success_rate": success})
