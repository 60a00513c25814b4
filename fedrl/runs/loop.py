"""The one training loop: it paces any Trainer, and decides when to evaluate, stop and checkpoint."""

import logging
import sys
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from fedrl.core.environments import import_user_modules
from fedrl.core.trainer import Metrics, Progress, State, Trainer
from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl.runs.clock import CheckpointClock
from fedrl.runs.trainers import trainer_for

CHUNK_SECONDS = 0.2  # about how long a signal or the progress bar waits
EVALUATIONS = 20  # in a run, by default


class Outline(NamedTuple):
    """What is known of a job once it has been checked against its env."""

    job: Job
    measures: frozenset[str]
    """The scores in its metrics."""


class Loop:
    def __init__(self, job: Job, build: Callable[[Job], Trainer] | None = None) -> None:
        """`build` makes the trainer, in place of the one that the algorithm names."""
        import_user_modules(job)
        self.trainer: Trainer = (build or trainer_for)(job)
        job = job.model_copy(update={"algorithm": self.trainer.settings})
        self.budget = job.algorithm.budget
        if job.evaluation.every is None:
            every = max(self.budget // EVALUATIONS, 1) if self.budget else 0
            evaluation = job.evaluation.model_copy(update={"every": every})
            job = job.model_copy(update={"evaluation": evaluation})
        self.job: Job = job
        self.trainer.setup = job
        self.position_key = f"{self.trainer.unit}s"
        self.latest: Metrics = {}
        self.train_seconds = 0.0
        self._chunk = 1
        self._evaluated = False
        self.clock = CheckpointClock(job.checkpoint.seconds)
        self._targets: dict[str, float] = job.stop.model_dump(exclude_none=True, exclude={"seconds"})
        self._fingerprint = self.trainer.fingerprint()
        for key in self._targets:
            if key not in self.trainer.reports:
                raise InputError(f"stop.{key} could never be met: this job measures no {key}.")
            if not job.evaluation.every and key != "train_return":
                raise InputError(f"stop.{key} needs evaluations: set evaluation.every above 0.")

    def advance(self, limit: int | None = None) -> list[Metrics]:
        """Train for a moment, never past an evaluation or a checkpoint, and return the new metrics."""
        start = self.trainer.position
        marks = [start - start % every + every for every in self._intervals() if every]
        began = monotonic()
        rows = self.trainer.advance(min(start + self._chunk, limit or self.budget or sys.maxsize, *marks))
        seconds = monotonic() - began
        self.train_seconds += seconds
        position = self.trainer.position
        self._chunk = max(
            1, min(4 * self._chunk, int((position - start) * CHUNK_SECONDS / max(seconds, 1e-6)))
        )

        if self._at(self.job.evaluation.every) or self.stopped_by():
            self._present_row(rows).update(self._evaluate())
        for row in rows:
            self.latest.update(row)
        if self.stopped_by() and (rest := self.trainer.flush()):
            self._present_row(rows).update(rest)
            self.latest.update(rest)
        return rows

    def stopped_by(self) -> str | None:
        """The key of `stop` that has been met, or "budget", or None while the run should go on."""
        for key, target in () if self.latest.get("unscored") else self._targets.items():
            score = self.latest.get(key)
            if score is not None and (score <= target if key == "gap" else score >= target):
                return key
        if reason := self.trainer.finished():
            return reason
        if self.budget and self.trainer.position >= self.budget:
            return "budget"
        if self.job.stop.seconds is not None and self.train_seconds >= self.job.stop.seconds:
            return "seconds"
        return None

    def budget_left(self) -> float:
        """The share of the budget that meeting a target has saved."""
        met = self.stopped_by() in self._targets
        return 1 - self.trainer.position / self.budget if met and self.budget else 0.0

    def summary(self) -> Metrics:
        return {"budget_left": self.budget_left(), **self.trainer.summary()}

    def outline(self) -> Outline:
        reports = self.trainer.reports
        measures = {"mean_return" if key == "train_return" else key for key in reports}
        if "gap" in reports or "eval_return" not in reports:
            measures.add("value")
        return Outline(self.job, frozenset(measures))

    def checkpoint_due(self) -> bool:
        if self.job.checkpoint.every is None:
            return self.clock.due()
        return self._at(self.job.checkpoint.every)

    def progress(self) -> Progress:
        return Progress(self.trainer.position, self.budget, self.trainer.unit.replace("_", " "), self.latest)

    def get_state(self) -> State:
        return {
            "trainer": self.trainer.get_state(),
            "fingerprint": self._fingerprint,
            "train_seconds": self.train_seconds,
            "latest": self.latest,
        }

    def set_state(self, state: State) -> None:
        if state["fingerprint"] != self._fingerprint:
            raise InputError(
                "The env's data has changed since this run began. Restore it, or start a new run."
            )
        self.trainer.set_state(state["trainer"])
        self.train_seconds, self.latest = state["train_seconds"], state["latest"]
        if self.budget and self.trainer.position > self.budget:
            raise InputError(
                f"algorithm.{self.job.algorithm.budget_keys[0]} cannot be {self.budget}: "
                f"the run is already at {self.trainer.position}."
            )

    def close(self) -> None:
        self.trainer.close()

    def _present_row(self, rows: list[Metrics]) -> Metrics:
        if not rows or rows[-1][self.position_key] != self.trainer.position:
            rows.append({self.position_key: self.trainer.position})
        return rows[-1]

    def _evaluate(self) -> Metrics:
        scores = self.trainer.evaluate()
        if not self._evaluated and "success_rate" in self._targets and scores.get("success_rate") is None:
            logging.getLogger("fedrl").warning(
                "stop.success_rate cannot be met unless the env gives info['is_success'], and it gave none."
            )
        self._evaluated = True
        return scores

    def _intervals(self) -> tuple[int | None, int | None]:
        return self.job.evaluation.every, self.job.checkpoint.every

    def _at(self, every: int | None) -> bool:
        return bool(every and self.trainer.position % every == 0)
