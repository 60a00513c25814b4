"""Scoring a federation's policy for each agent: exactly on models, and else by the agents' own episodes."""

from collections.abc import Sequence

import numpy as np

from fedrl.federated.families import Family
from fedrl.federated.messages import Agents, ScoreRequest
from fedrl.federated.rules import Vector
from fedrl.job.schema import Evaluation
from fedrl.runs.trainer import Metrics


class Judge:
    def __init__(self, family: Family) -> None:
        self.family, self.objective = family, family.objective
        self.shares = np.array([member.share for member in family.members])
        self.key, self.plural = ("value", "values") if self.objective else ("eval_return", "returns")
        self.reports = frozenset({"eval_return", "success_rate"})
        if self.objective:
            self.reports = frozenset({"gap"} if self.objective.shared_dynamics else ())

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
        else:  # the final episodes had no part in a decision to stop
            episodes = (
                (evaluation.episodes, evaluation.reported_episodes) if final else (0, evaluation.episodes)
            )
            replies = agents.ask(ScoreRequest(parameters, *episodes), asked)
            table[replies.agents] = replies.vectors
        return table[asked]

    def mean(self, scores: Vector) -> float:
        """Weighted, over the agents whose score is known."""
        known = np.isfinite(scores)
        return float(self.shares[known] @ scores[known] / self.shares[known].sum()) if known.any() else np.nan

    def overall(self, table: Vector, final: bool) -> Metrics:
        score, success = self.mean(table[:, 0]), self.mean(table[:, 1])
        if self.objective:
            return self.objective.summary(score) if final else self.objective.scores(score)
        return {"eval_return": score} | ({} if np.isnan(success) else {"success_rate": success})
