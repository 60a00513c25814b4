"""The one training loop: it paces any Trainer, and decides when to evaluate, stop and checkpoint."""

import sys
from collections.abc import Callable
from contextlib import closing
from time import monotonic
from typing import NamedTuple

from fedrl.core.environments import import_user_modules
from fedrl.core.trainer import Metrics, Progress, State, Trainer
from fedrl.errors import InputError, Interrupted, exit_as_error
from fedrl.job.load import imported
from fedrl.job.schema import Job
from fedrl.runs.clock import CheckpointClock
from fedrl.runs.targets import Targets
from fedrl.runs.trainers import trainer_for

CHUNK_SECONDS = 0.2  # about how long the progress bar waits
EVALUATIONS = 20  # in a run, by default
CHANGED_DATA = "The env's data has changed since this run began. Restore it, or start a new run."


class Outline(NamedTuple):
    """What is known of a job once it has been checked against its env."""

    job: Job
    measures: frozenset[str]
    """The scores in its metrics."""
    fingerprint: int


class Loop:
    @exit_as_error()
    def __init__(self, job: Job, build: Callable[[Job], Trainer] | None = None) -> None:
        """`build` makes the trainer, in place of the one that the algorithm names."""
        import_user_modules(job := imported(job))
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
        self._held: list[Metrics] | None = None
        """The rows of a chunk whose evaluation, if one is due, is still to come."""
        self.clock = CheckpointClock(job.checkpoint.seconds)
        self._targets = Targets(job, self.trainer.reports)
        self._fingerprint = self.trainer.fingerprint()

    @classmethod
    def outline(cls, job: Job) -> Outline:
        """Find the job's mistakes and write out its defaults, with no training."""
        with closing(cls(job)) as loop:
            return Outline(loop.job, loop.trainer.measures, loop._fingerprint)

    @exit_as_error()
    def advance(self, limit: int | None = None) -> list[Metrics]:
        """Train for a moment, never past an evaluation or a checkpoint, and return the new metrics."""
        rows = self._held = self._train(limit) if self._held is None else self._held
        if self._at(self.job.evaluation.every) or self._reason_to_stop():
            self._targets.check_evaluation(scores := self.trainer.evaluate())
            self._present_row(rows).update(scores)
        self._held = None
        for row in rows:
            self.latest.update(row)
        if self.stopped_by() and (rest := self.trainer.flush()):
            self._present_row(rows).update(rest)
            self.latest.update(rest)
        return rows

    def stopped_by(self) -> str | None:
        """The key of `stop` that has been met, or "budget", or None while the run should go on."""
        return self._reason_to_stop() if self._held is None else None

    def _train(self, limit: int | None) -> list[Metrics]:
        start, began = self.trainer.position, monotonic()
        marks = [start - start % every + every for every in self._intervals() if every]
        try:
            rows = self.trainer.advance(min(start + self._chunk, limit or self.budget or sys.maxsize, *marks))
        except Interrupted:
            if self.trainer.position > start:
                self._held = self.trainer.take_rows()
            raise
        finally:
            self.train_seconds += (seconds := monotonic() - began)
        rate = (self.trainer.position - start) / max(seconds, 1e-6)
        self._chunk = max(1, min(4 * self._chunk, int(rate * CHUNK_SECONDS)))
        return rows

    def _reason_to_stop(self) -> str | None:
        if reason := self._targets.met(self.latest) or self.trainer.finished():
            return reason
        if self.budget and self.trainer.position >= self.budget:
            return "budget"
        if self.job.stop.seconds is not None and self.train_seconds >= self.job.stop.seconds:
            return "seconds"
        return None

    def reached(self, position: int | None) -> bool:
        """Whether it has trained this far, and owes no evaluation."""
        return position is not None and self.trainer.position >= position and self._held is None

    def budget_left(self) -> float:
        """The share of the budget that meeting a target has saved."""
        met = self.stopped_by() in self._targets
        return 1 - self.trainer.position / self.budget if met and self.budget else 0.0

    @exit_as_error()
    def summary(self) -> Metrics:
        return {"budget_left": self.budget_left(), **self.trainer.summary()}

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
            "held": self._held,
        }

    def check_state(self, state: State, position: int) -> None:
        """Refuse a state, saved at `position`, that this job cannot go on from."""
        if state["fingerprint"] != self._fingerprint:
            raise InputError(CHANGED_DATA)
        if self.budget and position > self.budget:
            raise InputError(
                f"algorithm.{self.job.algorithm.budget_keys[0]} cannot be {self.budget}: "
                f"the run is already at {position}."
            )

    @exit_as_error()
    def set_state(self, state: State) -> None:
        self.check_state(state, 0)
        self.trainer.set_state(state["trainer"])
        self.train_seconds, self.latest = state["train_seconds"], state["latest"]
        self._held = state.get("held")
        self.check_state(state, self.trainer.position)

    @exit_as_error()
    def close(self) -> None:
        self.trainer.close()

    def _present_row(self, rows: list[Metrics]) -> Metrics:
        if not rows or rows[-1][self.position_key] != self.trainer.position:
            rows.append({self.position_key: self.trainer.position})
        return rows[-1]

    def _intervals(self) -> tuple[int | None, int | None]:
        return self.job.evaluation.every, self.job.checkpoint.every

    def _at(self, every: int | None) -> bool:
        return bool(every and self.trainer.position % every == 0)
