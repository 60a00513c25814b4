"""Scoring a federation's policy for each agent: exactly on models, and else by the agents' own episodes."""

from collections.abc import Sequence

import numpy as np

from fedrl.algorithms.federated.families import Family
from fedrl.algorithms.federated.messages import Agents, ScoreRequest
from fedrl.algorithms.federated.objective import Objective
from fedrl.algorithms.federated.rules import Vector
from fedrl.core.sections import Evaluation
from fedrl.core.trainer import Metrics
from fedrl_envs.mdp import MDP

MOST_OTHERS = 31
"""Agents that score another's own policy. If all did, the cost would grow with their number squared."""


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

    def own_and_mean(
        self, parameters: Vector, agent: int, agents: Agents, evaluation: Evaluation, final: bool
    ) -> tuple[float, list[float]]:
        """The agent's score of its own policy, and the weighted mean of all agents' rows for it."""
        if self.objective and self.objective.shared_dynamics:
            own, mean = self.objective.own_and_mean(self.family.logits(parameters), agent)
            return float(own), [float(mean), np.nan]
        asked, weights = jury(self.shares, agent, self.family.job.seed)
        table = self.table(parameters, agents, evaluation, final, asked.tolist())
        return table[asked == agent, 0].item(), [known_mean(column, weights) for column in table.T]

    def overall(self, table: Vector, final: bool) -> Metrics:
        score, success = (known_mean(column, self.shares) for column in table.T)
        if self.objective:
            return self.objective.summary(score) if final else self.objective.scores(score)
        return {self.key: score} | ({} if np.isnan(success) else {"success_rate": success})


def known_mean(scores: Vector, weights: Vector) -> float:
    """Weighted, over the scores that are known."""
    known = np.isfinite(scores)
    return float(weights[known] @ scores[known] / weights[known].sum()) if known.any() else np.nan


def jury(shares: Vector, agent: int, seed: int) -> tuple[Vector, Vector]:
    """Who scores this agent's policy, and their weights: all, or it and a draw of the others by weight."""
    others = np.where(np.arange(len(shares)) == agent, 0.0, shares)
    if len(shares) <= MOST_OTHERS + 1 or not others.any():
        return np.arange(len(shares)), shares
    draws = np.random.default_rng([seed, agent]).multinomial(MOST_OTHERS, others / others.sum())
    weights = draws * others.sum() / MOST_OTHERS
    weights[agent] = shares[agent]
    asked = np.union1d(np.flatnonzero(draws), [agent])
    return asked, weights[asked]
