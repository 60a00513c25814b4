"""A whole search: check it, run its trials, and train the winner again on fresh seeds."""

import logging
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from time import monotonic

from fedrl.environments import user_modules
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.runs.directory import Result, RunDirectory
from fedrl.runs.location import put_file
from fedrl.runs.policy import POLICY_FILE
from fedrl.runs.reporting import leave_report
from fedrl.runs.run import facts
from fedrl.runs.seeds import AVERAGED, train_seeds
from fedrl.runs.trainer import Metrics, Progress
from fedrl.runs.watcher import Watcher
from fedrl.runtime.session import session
from fedrl.search.ledger import FINISHED, Ledger, Record
from fedrl.search.objective import Objective
from fedrl.search.space import Space, describe

log = logging.getLogger("fedrl")

_SECONDS_BETWEEN_TABLES = 2.0


def run_search(job: Job, directory: RunDirectory, address: str | None, watcher: Watcher) -> Result:
    space = Space(job)
    outlines = space.check()
    search = _Search(space, Objective.of(space, outlines), directory, watcher)
    with session(address, user_modules(job)):
        from fedrl.runtime.resources import require
        from fedrl.runtime.storage import Shared
        from fedrl.search.tuner import bundles_of, run_trials

        bundles = bundles_of([outline.job for outline in outlines], space.seeds)
        storage, ledger = Shared.of_run(directory.location), search.ledger
        require(bundles)
        storage.require_on_all_nodes()
        if space.method != "optuna":
            for point in space.points()[len(ledger.records) :]:
                ledger.add(point)
        directory.begin(space.job, 0)
        try:
            search.record("running")
            run_trials(ledger, search.objective, bundles, storage, watcher, search.changed)
            watcher.heed(search.progress())
            winner = search.winner()
            if space.tune.scheduler == "pbt" and winner.checkpoint and storage.exists(winner.checkpoint):
                put_file(
                    directory.path,
                    "population.safetensors",
                    storage.read(f"{winner.checkpoint}/{POLICY_FILE}"),
                )
            best = search.confirm(winner, address)
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            search.record(
                "interrupted" if interrupted else "failed", **({} if interrupted else {"error": str(error)})
            )
            raise
        if not any(record.checkpoint for record in ledger.pending()):
            storage.clear()
        result = search.record("completed", stopped_by="seconds" if search.cut_short else "budget", **best)
    leave_report(directory.path)
    return result


class _Search:
    def __init__(self, space: Space, objective: Objective, directory: RunDirectory, watcher: Watcher) -> None:
        self.space, self.objective, self.directory, self.watcher = space, objective, directory, watcher
        self.ledger = Ledger(directory.path, space)
        self._table_at = 0.0

    @property
    def cut_short(self) -> bool:
        return bool(self.ledger.pending()) or len(self.ledger.records) < self.space.trials

    def progress(self) -> Progress:
        records, stages = self.ledger.records, self.space.tune.stages
        finished = sum(record.status in FINISHED for record in records)
        total = max(self.space.trials, len(records))
        share = sum(1 if record.status in FINISHED else record.stage / stages for record in records) / total
        if self.space.tune.seconds:
            share = min(max(share, self.ledger.seconds / self.space.tune.seconds), 1.0)
        rows = self.ledger.rows()
        return Progress(
            finished, total, "trial", {"score": rows[0]["score"] if rows else None, "trials": rows}, share
        )

    def changed(self, record: Record) -> None:
        progress = self.progress()
        ended = [
            row
            for row in progress.metrics["trials"]
            if row["trial"] == record.trial and record.status in FINISHED
        ]
        if record.status == "failed":
            log.warning(
                "Trial %d (%s) failed: %s", record.trial, describe(ended[0]["values"]), ended[0]["error"]
            )
        if ended and monotonic() - self._table_at > _SECONDS_BETWEEN_TABLES:
            self.ledger.write_table()
            self._table_at = monotonic()
        self.watcher.report(ended, progress)

    def winner(self) -> Record:
        ranking = self.ledger.ranking()
        if ranking and ranking[0].report.get("merit") is not None:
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

    def confirm(self, winner: Record, address: str | None) -> Metrics:
        """The winner's score is the best of many, and so lucky. Seeds that no trial saw give a fair one."""
        space, path = self.space, self.directory.path
        job = space.job_at(winner.point).model_copy(
            update={"seed": space.job.seed + space.seeds, "seeds": space.seeds}
        )
        fresh = path / "fresh" / f"trial-{winner.trial}"
        with RunDirectory.claim(fresh) as folder:
            try:
                train_seeds(job, folder, address, replace(self.watcher, callback=None))
            except RunError as error:  # that the winner is fragile is a finding
                if folder.read_result()["status"] != "failed":
                    raise
                log.warning("On fresh seeds, %s", error)
            summary = folder.read_result()
        runs = [RunDirectory(fresh / f"seed-{row['seed']}") for row in summary["seeds"]]
        whole = [row["status"] == "completed" for row in summary["seeds"]]
        if not any(whole):
            raise RunError(f"The winner, trial {winner.trial}, failed on every fresh seed. See trials.csv.")
        curves = [
            self.objective.curve(run.read_metrics()) if ok else []
            for run, ok in zip(runs, whole, strict=True)
        ]
        again = self.objective.aggregate(
            curves, [run.read_result() if ok else {} for run, ok in zip(runs, whole, strict=True)]
        )
        _replace_with_copy(path / "best", runs[whole.index(True)].path)
        best = {
            "trial": winner.trial,
            "values": space.values(winner.point),
            **{key: winner.report[key] for key in ("score", "std", "seed_scores")},
            **{f"fresh_{key}": again[key] for key in ("score", "std", "seed_scores")},
        }
        return {"best": best, **{key: summary[key] for key in AVERAGED if key in summary}}

    def record(self, status: str, **fields: object) -> Result:
        self.ledger.save()
        self.ledger.write_table()
        rows = self.ledger.rows()
        overview = {
            "objective": self.objective.kind,
            "metric": self.objective.metric,
            "seeds_a_trial": self.space.seeds,
            "search_seconds": self.ledger.seconds,
            "train_seconds": sum(row["train_seconds"] or 0 for row in rows),
            "trial_counts": Counter(row["status"] for row in rows),
        }
        return self.directory.write_result(
            {"status": status, **facts(self.space.job), **overview, **fields, "trials": rows}
        )


def _replace_with_copy(best: Path, run: Path) -> None:
    """An earlier `best` may have been trained on, so it is kept: as it is, or under a new name."""
    origin = best / ".origin"
    name = f"{run.parent.name}/{run.name}"
    if best.exists():
        if origin.exists() and origin.read_text() == name:
            return
        best.rename(
            next(old for n in range(1, 10**6) if not (old := best.with_name(f"best-before-{n}")).exists())
        )
    draft = best.with_name(".best.draft")
    shutil.copytree(run, draft, dirs_exist_ok=True)
    (draft / origin.name).write_text(name)
    draft.rename(best)
