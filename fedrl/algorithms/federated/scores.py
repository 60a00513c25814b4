"""A federation's scores: exact where the models are at hand, and else as the agents tell them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fedrl.algorithms.federated.aggregation import Array
from fedrl.algorithms.federated.objective import MeanValue
from fedrl.algorithms.federated.participant import score_call
from fedrl.algorithms.federated.policies import PolicyClass
from fedrl.core.evaluator import Episodes
from fedrl.core.trainer import Metrics
from fedrl.tabular.exact_evaluator import limit_score
from fedrl.transport.messages import Arrays, Call, Reply
from fedrl_envs.mdp import MDP

MOST_OTHERS = 31
"""Agents that score another's own policy. If all did, the cost would grow with their number squared."""
_AVERAGED = ("value", "value_within_limit", "eval_return", "success_rate")


class Scores:
    def __init__(
        self,
        policies: PolicyClass,
        shares: Array,
        models: list[MDP],
        ask: Callable[[dict[int, Call]], dict[int, Reply]],
    ) -> None:
        self.policies, self.shares, self._ask, self.objective = policies, shares, ask, None
        settings, shared = policies.settings, policies.problem.shared_dynamics
        if policies.on_model and models:
            self.objective = MeanValue(models, shares, settings.gamma, settings.entropy, shared)
        self.key, self.plural = ("value", "values") if policies.on_model else ("eval_return", "returns")
        self.reports = frozenset({"gap"} if self.objective and shared else ())
        if not policies.on_model:
            self.reports = frozenset({"eval_return", "success_rate"})
        self.masked: bool | None = None
        """Whether any env has given an action mask."""

    def rows(
        self, policy: Arrays, deterministic: bool, episodes: Episodes, round_: int, agents: Sequence[int]
    ) -> list[Metrics]:
        """Each of these agents' scores of the policy. The main one is NaN where it is not known."""
        if self.objective:
            return self.objective.rows(
                self.policies.logits(policy["parameters"]), deterministic, episodes, agents
            )
        replies = self._ask(dict.fromkeys(agents, score_call(policy, deterministic, episodes, round_)))
        rows = [{self.key: math.nan} | numbers_in(replies.get(agent, Reply({})).arrays) for agent in agents]
        if told := [row["masked"] for row in rows if "masked" in row]:
            self.masked = bool(self.masked or any(told))
        return rows

    def mean(self, rows: Sequence[Metrics], weights: Array) -> Metrics:
        """Weighted, over the scores that are known."""
        if any("value_within_limit" in row for row in rows):
            rows = [{"value_within_limit": row["value"], **row} for row in rows]
        means = {
            key: known_mean(np.array([row.get(key, np.nan) for row in rows]), weights) for key in _AVERAGED
        }
        known = {key: mean for key, mean in means.items() if key == self.key or not math.isnan(mean)}
        if "value_within_limit" in known:
            known |= limit_score(known["value"], known.pop("value_within_limit"))
        cut = int(sum(row.get("cut_episodes", 0) for row in rows))
        return known | ({"cut_episodes": cut} if cut else {})

    def overall(self, rows: Sequence[Metrics], episodes: Episodes) -> Metrics:
        """Of a row for each agent."""
        scores = self.mean(rows, self.shares)
        if self.objective and episodes.stream != "choose":
            scores |= self.objective.compared(scores["value"], final=episodes.stream == "report")
        return scores


def numbers_in(reply: Arrays) -> Metrics:
    """What a site sends is not taken on trust."""
    return {
        name: value
        for name, value in reply.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def known_mean(scores: Array, weights: Array) -> float:
    known = np.isfinite(scores)
    return float(weights[known] @ scores[known] / weights[known].sum()) if known.any() else np.nan


def jury(shares: Array, agent: int, seed: int) -> tuple[list[int], Array]:
    """The others who score this agent's policy, and their weights: all of them, or a draw by weight."""
    others = np.where(np.arange(len(shares)) == agent, 0.0, shares)
    if len(shares) > MOST_OTHERS + 1 and others.any():
        draws = np.random.default_rng([seed, agent]).multinomial(MOST_OTHERS, others / others.sum())
        others = draws * others.sum() / MOST_OTHERS
    return np.flatnonzero(others).tolist(), others[others > 0]
