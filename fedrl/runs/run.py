"""Drives a loop to its end, and keeps its run directory up to date on the way."""

import logging
import shlex
from collections.abc import Callable
from contextlib import suppress
from threading import Event

from threadpoolctl import threadpool_limits

from fedrl import __version__
from fedrl.errors import Interrupted
from fedrl.job.fixed import fixed_settings
from fedrl.runs.directory import Result, RunDirectory
from fedrl.runs.loop import Loop
from fedrl.runs.policy import save_policies
from fedrl.runs.signals import stop_requests
from fedrl.runs.trainer import Metrics, Progress, State

log = logging.getLogger("fedrl")

Callback = Callable[[Metrics], object]
ProgressCallback = Callable[[Progress], object]


class Run:
    def __init__(self, loop: Loop, directory: RunDirectory) -> None:
        self.loop, self.directory = loop, directory
        self._metrics_bytes = 0
        self._facts: Metrics = {
            "fedrl": __version__,
            "algorithm": loop.job.algorithm.name,
            "env": loop.job.env.id,
        }

    def restore(self, checkpoint: State | None) -> None:
        if checkpoint:
            self.loop.set_state(checkpoint)
            self._metrics_bytes = checkpoint["metrics_bytes"]
        self._facts["resumed_from"] = self.loop.trainer.position
        if (reason := self.loop.stopped_by()) in self.loop.job.stop.model_fields_set:
            log.warning("The run has already met stop.%s. To train on, add stop.%s=null.", reason, reason)

    def play(
        self, address: str | None, callback: Callback | None, progress: ProgressCallback | None
    ) -> Result:
        # One BLAS thread, as in the actors, makes the bits the same wherever the work runs.
        with stop_requests() as stop, threadpool_limits(1), self.loop.trainer.running(address):
            self.directory.begin(self.loop.job, self._metrics_bytes)
            self._record("running")
            try:
                self._train(stop, callback, progress)
                self._save()
                stopped_by = self.loop.stopped_by()
                if stopped_by:
                    self.loop.trainer.write_extras(self.directory.path)
                    return self._record("completed", stopped_by=stopped_by, **self.loop.trainer.summary())
            except KeyboardInterrupt:
                pass
            except BaseException as error:
                with suppress(OSError):
                    self._record("failed", error=str(error) or type(error).__name__)
                raise
            self._record("interrupted")
        raise Interrupted(
            f"Stopped at {self.loop.progress().unit} {self.loop.trainer.position}. "
            f"Go on with: fedrl resume {shlex.quote(str(self.directory.path))}"
        )

    def _train(self, stop: Event, callback: Callback | None, progress: ProgressCallback | None) -> None:
        while not (self.loop.stopped_by() or stop.is_set()):
            rows = self.loop.advance()
            self.directory.append_metrics(rows)
            if self.loop.checkpoint_due() and not self.loop.stopped_by():
                self._save()
            try:
                for row in rows if callback else ():
                    callback(row)  # type: ignore[misc]
                if progress:
                    progress(self.loop.progress())
            except BaseException:
                self._save()  # a fault in the user's own code costs no training
                raise

    def _save(self) -> None:
        trainer = self.loop.trainer
        state = {**self.loop.get_state(), "settings": fixed_settings(self.loop.job)}
        self.directory.save_checkpoint(trainer.position, state)
        save_policies(self.directory.policy_file, trainer.policy(), trainer.agent_policies())
        self._record("running")

    def _record(self, status: str, **fields: object) -> Result:
        progress = {
            "train_seconds": self.loop.train_seconds,
            self.loop.position_key: self.loop.trainer.position,
        }
        return self.directory.write_result({"status": status, **self._facts, **progress, **fields})
