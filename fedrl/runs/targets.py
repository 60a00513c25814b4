"""The scores in a job's `stop` section, and whether a run's metrics meet them."""

import logging

from fedrl.core.trainer import Metrics
from fedrl.errors import InputError
from fedrl.job.schema import Job


class Targets:
    def __init__(self, job: Job, reports: frozenset[str]) -> None:
        """`reports` has the keys that the trainer's metrics can meet."""
        self._targets: dict[str, float] = job.stop.model_dump(exclude_none=True, exclude={"seconds"})
        self._evaluated = False
        for key in self._targets:
            if key not in reports:
                raise InputError(f"stop.{key} could never be met: this job measures no {key}.")
            if not job.evaluation.every and key != "train_return":
                raise InputError(f"stop.{key} needs evaluations: set evaluation.every above 0.")

    def __contains__(self, key: object) -> bool:
        return key in self._targets

    def met(self, latest: Metrics) -> str | None:
        """A score that leaves some agents out meets nothing."""
        for key, target in () if latest.get("unscored") else self._targets.items():
            score = latest.get(key)
            if score is not None and (score <= target if key == "gap" else score >= target):
                return key
        return None

    def check_evaluation(self, scores: Metrics) -> None:
        if not self._evaluated and "success_rate" in self and scores.get("success_rate") is None:
            logging.getLogger("fedrl").warning(
                "stop.success_rate cannot be met unless the env gives info['is_success'], and it gave none."
            )
        self._evaluated = True
