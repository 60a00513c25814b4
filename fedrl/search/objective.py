"""What a search ranks by, from each seed's evaluations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from fedrl.core.trainer import Metrics
from fedrl.errors import InputError
from fedrl.runs.loop import Outline
from fedrl.search.space import Space

Curve = list[tuple[int, float]]
"""(env steps, score) at each evaluation. A run that takes no env steps counts its own unit."""

OBJECTIVE = "merit"
"""The key of the objective's value, where more is better, in a trial's report and in trials.json."""
_NEVER = 1e18  # steps to a threshold that was not reached, for a searcher that needs a number


@dataclass(frozen=True)
class Objective:
    kind: str
    metric: str
    threshold: float | None

    @classmethod
    def of(cls, space: Space, outlines: Sequence[Outline]) -> "Objective":
        tune = space.tune
        measured = frozenset.intersection(*(outline.measures for outline in outlines))
        settings = [dict(outline.job.algorithm) for outline in outlines]
        rescaled = [key for key in ("gamma", "entropy") if len({s.get(key, 0.0) for s in settings}) > 1]
        metric = tune.metric or ("value" if "value" in measured and not rescaled else "eval_return")
        if metric not in measured:
            cause = f"tune.metric is {metric}, which not every trial measures."
            if not tune.metric:
                cause = (
                    f"Values under different {rescaled[0]} cannot be compared."
                    if rescaled
                    else "Set tune.metric."
                )
            raise InputError(
                f"{cause} All trials measure: {', '.join(sorted(measured)) or 'nothing in common'}."
            )
        if (tune.objective != "final" or tune.scheduler) and not all(
            o.job.evaluation.every for o in outlines
        ):
            raise InputError("This search goes by the learning curve, so evaluation.every cannot be 0.")
        if tune.objective == "steps" and len({s.get("gradient") == "exact" for s in settings}) > 1:
            raise InputError(
                "Exact gradients take no env steps, so the objective `steps` cannot compare them."
            )
        return cls(tune.objective, metric, tune.threshold)

    @property
    def sign(self) -> int:
        """1 if more of the metric is better, else -1."""
        return -1 if self.metric == "gap" else 1

    def curve(self, rows: Sequence[Metrics]) -> Curve:
        return [
            (row.get("env_steps") or row.get("rounds") or row.get("iterations") or 0, row[self.metric])
            for row in rows
            if row.get(self.metric) is not None
        ]

    def steps_to_threshold(self, curve: Curve) -> int | None:
        bar = self.threshold
        return next(
            (steps for steps, score in curve if bar is not None and self.sign * score >= self.sign * bar),
            None,
        )

    def score(self, curve: Curve, final: Metrics | None) -> float | None:
        """Of one seed. `final` is its result, once it has ended."""
        if self.kind == "steps":
            return self.steps_to_threshold(curve)
        if self.kind == "final" and final is not None:
            return final.get(self.metric)
        if not curve:
            return None
        scores = [score for _, score in curve]
        if self.kind == "final":
            return scores[-1]
        spared: float = (final or {}).get("budget_left", 0.0)  # spent, as it were, at the last score
        return (1 - spared) * fmean(scores) + spared * scores[-1]

    def aggregate(self, curves: Sequence[Curve], finals: Sequence[Metrics | None]) -> Metrics:
        """The mean `score`, which is None unless every seed has one, and the objective's value."""
        scores = [self.score(curve, final) for curve, final in zip(curves, finals, strict=True)]
        known = [score for score in scores if score is not None and math.isfinite(score)]
        whole = len(known) == len(scores)
        score = fmean(known) if whole else None
        value: Any = self.sign * fmean(known) if whole else None
        standing = value
        if self.kind == "steps":
            value = -(sum(known) + _NEVER * (len(scores) - len(known))) / len(scores)
            # Before any trial has reached the threshold, a scheduler needs the scores.
            standing = self.sign * fmean(curve[-1][1] for curve in curves) if all(curves) else None
        deviation = stdev(known) if whole and len(known) > 1 else None
        return {
            "score": score,
            "std": deviation,
            "seed_scores": scores,
            OBJECTIVE: value,
            "standing": standing,
        }
