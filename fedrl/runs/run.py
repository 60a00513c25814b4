"""One run: a loop, and the run directory that it keeps up to date."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Self

from threadpoolctl import threadpool_limits

from fedrl import __version__
from fedrl.core.episodes import warn_of_cuts
from fedrl.core.policy import save_policies
from fedrl.core.trainer import Metrics, State, Trainer
from fedrl.errors import Interrupted, exit_as_error
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.job.load import dump_job
from fedrl.job.schema import Job
from fedrl.runs.events import Events
from fedrl.runs.loop import Loop
from fedrl.runs.reporting import leave_report
from fedrl.runs.sources import file_checksums
from fedrl.stopping import check_stop
from fedrl.storage.directory import Result, RunDirectory

log = logging.getLogger("fedrl")


def facts(job: Job) -> Metrics:
    """What every result begins with."""
    return {"fedrl": __version__, "algorithm": job.algorithm.name, "env": job.env.id}


def check_resumable(job: Job, directory: RunDirectory) -> bool:
    """Refuse what `Run.opened` would, and touch nothing. Returns whether the run has a checkpoint."""
    if checkpoint := _checkpoint_for(job, directory):
        with closing(Loop(job)) as loop:
            loop.check_state(checkpoint, checkpoint["position"])
    return bool(checkpoint)


def _checkpoint_for(job: Job, directory: RunDirectory) -> State | None:
    if checkpoint := directory.load_checkpoint():
        check_same_training(checkpoint["settings"], job)
    return checkpoint


class Run:
    """Call `step` until `done`, and then `finish`. Leaving earlier keeps a checkpoint to resume from."""

    _events: Events

    def __init__(self, loop: Loop, directory: RunDirectory) -> None:
        self.loop, self.directory = loop, directory
        self._facts = facts(loop.job)
        self._whole = True
        """False while the trainer is between two states, and so must not be saved."""
        self._finished = False
        """Whether the directory holds the final result of this state."""

    @classmethod
    @contextmanager
    def opened(
        cls,
        job: Job,
        directory: RunDirectory,
        address: str | None = None,
        build: Callable[[Job], Trainer] | None = None,
    ) -> Iterator[Self]:
        """Begin the job in the directory, or go on with it if it has begun there."""
        resuming = directory.job_file.exists()
        checkpoint = _checkpoint_for(job, directory) if resuming else None
        with closing(Loop(job, build)) as loop, ExitStack() as stack:
            run, metrics_bytes = cls(loop, directory), 0
            if checkpoint:
                loop.set_state(checkpoint)
                metrics_bytes = checkpoint["metrics_bytes"]
                del checkpoint
            if resuming:
                run._facts["resumed_from"] = loop.trainer.position
                if (met := loop.stopped_by()) in job.stop.model_fields_set:
                    log.warning("The run has already met stop.%s. To train on, add stop.%s=null.", met, met)
            # One BLAS thread, as in the actors, makes the bits the same wherever the work runs.
            stack.enter_context(threadpool_limits(1))
            with exit_as_error():
                stack.enter_context(loop.trainer.running(address))
            run._begin(metrics_bytes)
            try:
                yield run
            except BaseException as error:
                with suppress(OSError):
                    run._leave(error)
                if isinstance(error, Interrupted) and not error.args and run._whole:
                    error.args = (f"Stopped at {loop.progress().unit} {loop.trainer.position}.",)
                raise
            run._leave(None)

    def _begin(self, metrics_bytes: int) -> None:
        loop, directory, position = self.loop, self.directory, self.loop.trainer.position
        earlier = directory.earlier_result()
        ended_at = earlier.get(loop.position_key, -1) if earlier.get("status") == "completed" else -1
        if ended_at > position:
            directory.keep_copy(f"before-resume-{ended_at}")
        self._finished = self.done and ended_at == position
        if not directory.begin(dump_job(loop.job), metrics_bytes):
            self._checkpoint()  # the one that was loaded counts rows that are gone
        directory.note_sources(file_checksums(loop.job), trained=position > 0)
        self._events = Events(directory.path, loop.position_key, position)
        if not self._finished:
            self._record("running")

    @property
    def done(self) -> bool:
        return self.loop.stopped_by() is not None

    def step(self) -> list[Metrics]:
        """Train for a moment, and return the new rows of metrics."""
        check_stop()
        with self._changing():
            rows = self.loop.advance()
            self.directory.append_metrics(rows)
            self._events.add(rows)
            if self.loop.checkpoint_due() and not self.done:
                with self.loop.clock.saving():
                    self.save()
        return rows

    def save(self, concluding: bool = False) -> None:
        trainer = self.loop.trainer
        self._checkpoint()
        if concluding:
            trainer.conclude()
        save_policies(self.directory.policy_file, trainer.policy(), trainer.agent_policies())
        if not self._finished:
            self._record("running")

    def _checkpoint(self) -> None:
        state = {**self.loop.get_state(), "settings": fixed_settings(self.loop.job)}
        self.directory.save_checkpoint(self.loop.trainer.position, state)

    def finish(self, stopped_by: str | None = None) -> Result:
        with self._changing(), exit_as_error():
            self.save(concluding=True)
            self.loop.trainer.write_extras(self.directory.path)
            summary = {"deterministic": True, **self.loop.summary()}
            warn_of_cuts(summary)
            result = self._record("completed", stopped_by=stopped_by or self.loop.stopped_by(), **summary)
            self._finished = True
        leave_report(self.directory.path)
        return result

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._whole = False
        try:
            yield
        except Interrupted:
            self._whole = self.loop.trainer.whole
            raise
        self._whole = True

    def _leave(self, error: BaseException | None) -> None:
        if self._finished:
            return
        if self._whole:
            self.save()
        if error is None or isinstance(error, KeyboardInterrupt):
            self._record("interrupted")
        else:
            self._record("failed", error=str(error) or type(error).__name__)

    def _record(self, status: str, **fields: object) -> Result:
        loop = self.loop
        progress = {"train_seconds": loop.train_seconds, loop.position_key: loop.trainer.position}
        return self.directory.write_result({"status": status, **self._facts, **progress, **fields})
