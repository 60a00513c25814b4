"""The evaluator of every learner: it scores policies, keeps the best, and reports it on fresh episodes."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fedrl.core.sections import Evaluation
from fedrl.core.trainer import Metrics, State


class Episodes(NamedTuple):
    number: int
    stream: str = "choose"
    """Policies are compared on `choose`, and `report` has no part in that. `progress` is for exact values."""


PROGRESS = Episodes(0, "progress")


Score = Callable[[State | None, bool, Episodes], Metrics]
"""(a snapshot, or None for the present policy; whether it plays its best action; episodes) -> its scores."""


def rank(scores: Metrics) -> list[float]:
    """By exact value on a finite model, and else by success rate and then return."""
    if "value" in scores:
        return [scores["value"]]
    measured = scores.get("success_rate", 0.0), scores["eval_return"]
    return [-math.inf if math.isnan(score) else score for score in measured]


def prefers_greedy(greedy: Metrics, sampled: Metrics) -> bool:
    """Unless drawing the actions is better by more than rounding."""
    return [score + 1e-9 * abs(score) for score in rank(greedy)] >= rank(sampled)


class Evaluator:
    """A `stochastic` policy is played both ways: by its best action, and by draws from its probabilities."""

    def __init__(self, score: Score, snapshot: Callable[[], State], stochastic: bool = False) -> None:
        self._score, self._snapshot, self._stochastic = score, snapshot, stochastic
        self._best: State | None = None
        self._closing: State | None = None
        """From an evaluation off the schedule. It lapses if training goes on."""

    def evaluate(self, evaluation: Evaluation, position: int) -> Metrics:
        """The present policy's scores, played the better way."""
        episodes, best = Episodes(evaluation.episodes), self._best
        if best and best["episodes"] != episodes.number:  # scores compare only on the same episodes
            best |= _standing(self._both_ways(best, episodes), episodes)
        scores = self._both_ways(None, episodes)
        standing, self._closing = _standing(scores, episodes), None
        if best is None or _order(standing) >= _order(best):
            kept = {**self._snapshot(), **standing, "position": position}
            if evaluation.every and position % evaluation.every == 0:
                self._best = kept
            else:
                self._closing = kept
        return scores

    def conclude(self, position: int) -> None:
        """Training has ended here."""

    def chosen(self, position: int) -> State:
        """The snapshot that the user gets, with its `position` and whether it is `deterministic`."""
        closing = self._closing if self._closing and self._closing["position"] == position else None
        return {"deterministic": True, "position": position, **(closing or self._best or self._snapshot())}

    def summary(self, evaluation: Evaluation, position: int) -> Metrics:
        chosen, episodes = self.chosen(position), Episodes(evaluation.reported_episodes, "report")
        scores = self._score(chosen, chosen["deterministic"], episodes)
        about = {"eval_episodes": episodes.number, "policy_from": chosen["position"]}
        return {**scores, **about, "deterministic": chosen["deterministic"]}

    def get_state(self) -> State:
        return {"best": self._best, "closing": self._closing}

    def set_state(self, state: State) -> None:
        self._best, self._closing = state["best"], state["closing"]

    def _both_ways(self, snapshot: State | None, episodes: Episodes) -> Metrics:
        greedy = self._score(snapshot, True, episodes)
        if not self._stochastic:
            return greedy
        sampled = self._score(snapshot, False, episodes)
        deterministic = prefers_greedy(greedy, sampled)
        both = {"greedy_return": greedy["eval_return"], "sampled_return": sampled["eval_return"]}
        return {**(greedy if deterministic else sampled), **both, "deterministic": deterministic}


class ValueEvaluator(Evaluator):
    """For a stochastic policy on finite models. The last one is kept, and `value` is of its probabilities."""

    _settled: tuple[int, bool, float] | None = None

    def evaluate(self, evaluation: Evaluation, position: int) -> Metrics:
        return self._score(None, False, PROGRESS)

    def conclude(self, position: int) -> None:
        if not self._settled or self._settled[0] != position:
            greedy, sampled = (self._score(None, way, Episodes(0)) for way in (True, False))
            self._settled = position, prefers_greedy(greedy, sampled), greedy["value"]

    def chosen(self, position: int) -> State:
        deterministic = bool(self._settled and self._settled[:2] == (position, True))
        return {**self._snapshot(), "deterministic": deterministic}

    def summary(self, evaluation: Evaluation, position: int) -> Metrics:
        self.conclude(position)
        assert self._settled
        way = {"deterministic": self._settled[1], "greedy_value": self._settled[2]}
        return self._score(None, False, Episodes(0, "report")) | way


def stochastic_evaluator(score: Score, snapshot: Callable[[], State], on_model: bool) -> Evaluator:
    return ValueEvaluator(score, snapshot) if on_model else Evaluator(score, snapshot, True)


def _standing(scores: Metrics, episodes: Episodes) -> State:
    return {
        "rank": rank(scores),
        "unscored": len(scores.get("unscored", ())),
        "episodes": episodes.number,
        "deterministic": scores.get("deterministic", True),
    }


def _order(standing: State) -> list[float]:
    """A score that lacks some agents counts for less than any that has them."""
    return [-standing.get("unscored", 0), *standing["rank"]]
