"""A winner's score is the best of many, and so lucky. Seeds that no trial saw give a fair one."""

import logging
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

from fedrl.core.trainer import Metrics
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.runs.loop import Loop
from fedrl.runs.seeds import AVERAGED, check_seeds, train_seeds
from fedrl.runs.watcher import Watcher
from fedrl.search.objective import Objective
from fedrl.search.space import Space
from fedrl.search.trial_store import Record, TrialStore
from fedrl.storage.directory import RunDirectory

_SCORES = ("score", "std", "seed_scores")


def confirm(
    winner: Record, store: TrialStore, objective: Objective, address: str | None, watcher: Watcher
) -> Metrics:
    """Train the winner on fresh seeds, and keep the first as `best`. Returns its part of the result."""
    fresh = _fresh_path(store, winner)
    summary = _train(_fresh_job(store.space, winner), fresh, address, watcher)
    runs = [
        RunDirectory(fresh / f"seed-{row['seed']}") if row["status"] == "completed" else None
        for row in summary["seeds"]
    ]
    if (first := next(filter(None, runs), None)) is None:
        raise RunError(f"The winner, trial {winner.trial}, failed on every fresh seed. See trials.csv.")
    again = objective.aggregate(
        [objective.curve(run.read_metrics()) if run else [] for run in runs],
        [run.read_result() if run else {} for run in runs],
    )
    _replace_with_copy(store.directory / "best", first.path)
    best = {
        "trial": winner.trial,
        "values": store.space.values(winner.point),
        **{key: winner.report[key] for key in _SCORES},
        **{f"fresh_{key}": again[key] for key in _SCORES},
    }
    return {"best": best, **{key: summary[key] for key in AVERAGED if key in summary}}


def _fresh_job(space: Space, winner: Record) -> Job:
    return space.job_at(winner.point).model_copy(
        update={"seed": space.job.seed + space.seeds, "seeds": space.seeds}
    )


def check_fresh_runs(store: TrialStore) -> None:
    """Refuse a search whose earlier winners could not be resumed."""
    for record in store.records:
        if (fresh := _fresh_path(store, record)).exists():
            check_seeds(Loop.outline(_fresh_job(store.space, record)).job, fresh)


def _fresh_path(store: TrialStore, winner: Record) -> Path:
    return store.directory / "fresh" / f"trial-{winner.trial}"


def _train(job: Job, path: Path, address: str | None, watcher: Watcher) -> Metrics:
    with RunDirectory.claim(path) as directory:
        try:
            train_seeds(job, directory, address, replace(watcher, callback=None))
        except RunError as error:  # that the winner is fragile is a finding
            if directory.read_result()["status"] != "failed":
                raise
            logging.getLogger("fedrl").warning("On fresh seeds, %s", error)
        return directory.read_result()


def _replace_with_copy(best: Path, run: Path) -> None:
    """An earlier `best` may have been trained on, so it is kept: as it is, or under a new name."""
    origin = best / ".origin"
    name = f"{run.parent.name}/{run.name}"
    if best.exists():
        if origin.exists() and origin.read_text() == name:
            return
        best.rename(next(old for n in count(1) if not (old := best.with_name(f"best-before-{n}")).exists()))
    draft = best.with_name(".best.draft")
    shutil.copytree(run, draft, dirs_exist_ok=True)
    (draft / origin.name).write_text(name)
    draft.rename(best)
