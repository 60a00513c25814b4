"""A whole search: check it, run its trials, and train the winner again on fresh seeds."""

import logging
import zlib
from collections import Counter
from functools import partial
from importlib import import_module

from fedrl.core.trainer import Progress
from fedrl.errors import InputError, RunError
from fedrl.job.load import dump_job
from fedrl.job.schema import Job
from fedrl.runs.loop import CHANGED_DATA, Outline
from fedrl.runs.reporting import leave_report
from fedrl.runs.run import facts
from fedrl.runs.sources import file_checksums
from fedrl.runs.watcher import Watcher
from fedrl.runtime.session import session
from fedrl.search.objective import OBJECTIVE, Objective
from fedrl.search.space import MOST_CHECKED, Space, describe
from fedrl.search.trial_store import FINISHED, STORE_FILE, Record, Throttle, TrialStore
from fedrl.search.winner import check_fresh_runs, confirm
from fedrl.stopping import check_stop
from fedrl.storage.directory import POLICY_FILE, Result, RunDirectory
from fedrl.storage.location import put_file
from fedrl.user_code import user_modules

log = logging.getLogger("fedrl")


def run_search(job: Job, directory: RunDirectory, address: str | None, watcher: Watcher) -> Result:
    space = Space(job)
    outlines = space.check()
    search = _Search(space, Objective.of(space, outlines), directory, watcher)
    checksums = file_checksums(job)
    fingerprint = _fingerprint(job, outlines, checksums)
    trained = search.check_resumable(fingerprint)
    with session(address, user_modules(job), partial(import_module, "fedrl.search.tuner")):
        from fedrl.runtime.resources import require
        from fedrl.search.storage import Shared
        from fedrl.search.tuner import bundles_of, run_trials

        bundles = bundles_of([outline.job for outline in outlines], space.seeds)
        storage, store = Shared.of_run(directory.location), search.store
        require(bundles)
        storage.require_on_all_nodes()
        if space.method != "optuna":
            for point in space.points()[len(store.records) :]:
                store.add(point)
        directory.begin(dump_job(space.job), 0)
        directory.note_sources(checksums, trained, fingerprint)
        try:
            search.record("running")
            run_trials(store, search.objective, bundles, storage, watcher, search.changed)
            watcher.report([], search.progress())
            check_stop()
            winner = search.winner()
            if space.tune.scheduler == "pbt" and winner.checkpoint and storage.exists(winner.checkpoint):
                policy = storage.read(f"{winner.checkpoint}/{POLICY_FILE}")
                put_file(directory.path, "population.safetensors", policy)
            best = confirm(winner, store, search.objective, address, watcher)
        except KeyboardInterrupt:
            search.record("interrupted")
            raise
        except BaseException as error:
            search.record("failed", error=str(error))
            raise
        if not any(record.checkpoint for record in store.pending()):
            storage.clear()
        result = search.record("completed", stopped_by="seconds" if search.cut_short else "budget", **best)
    leave_report(directory.path)
    return result


def _fingerprint(job: Job, outlines: list[Outline], checksums: dict[str, int]) -> int:
    """Of the trials' finite models. Not all may have been built, so the searched files count too."""
    if not any(models := [outline.fingerprint for outline in outlines]):
        return 0
    common = file_checksums(job.model_copy(update={"search": None}))
    searched = (
        [crc for name, crc in checksums.items() if name not in common] if len(models) == MOST_CHECKED else []
    )
    return zlib.crc32(str([*models, *searched]).encode())


class _Search:
    _progress: Progress

    def __init__(self, space: Space, objective: Objective, directory: RunDirectory, watcher: Watcher) -> None:
        self.space, self.objective, self.directory, self.watcher = space, objective, directory, watcher
        self.store = TrialStore(directory.path, space)
        self._table_throttle = Throttle(self.store, 2e-3, least=2.0)
        self._progress_throttle = Throttle(self.store, 3e-4)

    def check_resumable(self, fingerprint: int) -> bool:
        """Refuse to rank new trials beside those on other models. Returns whether any trial has trained."""
        if not self.store.records and self.directory.earlier_result().get("trials"):
            raise InputError(
                f"{self.directory.location} has lost its {STORE_FILE}, and starting again would overwrite "
                "its results. To start again, tune its job.yaml in a new directory."
            )
        trained = any(record.stage or record.checkpoint for record in self.store.records)
        if trained and self.directory.read_sources().get("fingerprint", fingerprint) != fingerprint:
            raise InputError(CHANGED_DATA)
        check_fresh_runs(self.store)
        return trained

    @property
    def cut_short(self) -> bool:
        return bool(self.store.pending()) or len(self.store.records) < self.space.trials

    def progress(self) -> Progress:
        records, stages = self.store.records, self.space.tune.stages
        finished = sum(record.status in FINISHED for record in records)
        total = max(self.space.trials, len(records))
        share = sum(1 if record.status in FINISHED else record.stage / stages for record in records) / total
        if self.space.tune.seconds:
            share = min(max(share, self.store.seconds / self.space.tune.seconds), 1.0)
        rows = self.store.rows()
        return Progress(
            finished, total, "trial", {"score": rows[0]["score"] if rows else None, "trials": rows}, share
        )

    def changed(self, record: Record) -> None:
        ended = [self.store.row(record)] if record.status in FINISHED else []
        if record.status == "failed":
            values = describe(self.space.values(record.point))
            log.warning("Trial %d (%s) failed: %s", record.trial, values, record.report["error"])
        if ended and self._table_throttle.due():
            self.store.write_table()
        if self._progress_throttle.due():
            self._progress = self.progress()
        self.watcher.report(ended, self._progress)

    def winner(self) -> Record:
        ranking = self.store.ranking()
        if ranking and ranking[0].report.get(OBJECTIVE) is not None:
            if ranking[0].report["score"] is None:
                log.warning(
                    "No trial reached the threshold on every seed. The winner is the one that came nearest."
                )
            return ranking[0]
        if failed := [record for record in ranking if record.status == "failed"]:
            raise RunError(
                f"No trial gave a score, and {len(failed)} failed. First: {failed[0].report['error']}"
            )
        cause = "Raise tune.seconds, and resume." if self.cut_short else "The env may not report it."
        raise RunError(f"No trial gave a score for {self.objective.metric}. {cause}")

    def record(self, status: str, **fields: object) -> Result:
        self.store.save()
        self.store.write_table()
        rows = self.store.rows()
        overview = {
            "objective": self.objective.kind,
            "metric": self.objective.metric,
            "seeds_a_trial": self.space.seeds,
            "search_seconds": self.store.seconds,
            "train_seconds": sum(row["train_seconds"] or 0 for row in rows),
            "trial_counts": Counter(row["status"] for row in rows),
        }
        return self.directory.write_result(
            {"status": status, **facts(self.space.job), **overview, **fields, "trials": rows}
        )
