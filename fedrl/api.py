"""`fedrl.train`, `fedrl.tune` and `fedrl.resume`."""

import secrets
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.job.load import JobSource, load_job
from fedrl.job.schema import Job
from fedrl.runs.directory import Result, RunDirectory
from fedrl.runs.run import Run
from fedrl.runs.seeds import train_seeds
from fedrl.runs.watcher import Callback, ProgressCallback, watching


def train(
    job: JobSource = None,
    out: str | PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    address: str | None = None,
    callback: Callback | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Train a job, and return its result.

    Args:
        job: A job file, a preset's name, a dict or a Job. None is the demo federation.
        out: A new or empty directory for the run. By default, a new one under `runs/`.
        overrides: `key=value` texts, as on the command line.
        address: A running Ray cluster to use in place of embedded Ray.
        callback: Called with each row of metrics.jsonl, as a dict.
        progress: Called a few times a second with the position and the latest metrics.
    """
    loaded = load_job(job, overrides)
    if loaded.search:
        raise InputError("The job has a `search` section. Run it with `fedrl tune`, or add search=null.")
    return _begin(loaded, out, address, callback, progress)


def tune(
    job: JobSource,
    out: str | PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    address: str | None = None,
    callback: Callback | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Run a job's search, and return its result. The arguments are those of `train`.

    `callback` is called with each trial that ends, as a dict.
    """
    loaded = load_job(job, overrides)
    if not loaded.search:
        raise InputError(
            "The job has no `search` section. Add one, such as search.algorithm.lr='[0.01, 0.001]'."
        )
    return _begin(loaded, out, address, callback, progress)


def resume(
    directory: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    address: str | None = None,
    trust: bool = False,
    callback: Callback | None = None,
    progress: ProgressCallback | None = None,
) -> Result:
    """Go on with a run from its last checkpoint, to the same bits as if it had never stopped.

    `overrides` may change the budget, and the sections `resources`, `evaluation`, `checkpoint` and `stop`.
    A run whose job names modules of the user's own imports them, and so needs `trust`.
    """
    with RunDirectory.reopen(Path(directory).expanduser()) as run_directory:
        job = load_job(run_directory.job_file, overrides)
        check_same_training(fixed_settings(load_job(run_directory.job_file)), job)
        if job.modules and not trust:
            raise InputError(
                f"Resuming this run imports {', '.join(job.modules)} (from {job.code} if it is there). "
                "Pass --trust (trust=True) if you trust that code."
            )
        return _play(job, run_directory, address, callback, progress)


def _begin(
    job: Job,
    out: str | PathLike[str] | None,
    address: str | None,
    callback: Callback | None,
    progress: ProgressCallback | None,
) -> Result:
    if out is None:
        out = Path("runs", f"{job.algorithm.name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    with RunDirectory.create(Path(out).expanduser()) as directory:
        return _play(job, directory, address, callback, progress)


def _play(
    job: Job,
    directory: RunDirectory,
    address: str | None,
    callback: Callback | None,
    progress: ProgressCallback | None,
) -> Result:
    with watching(directory.path, callback, progress) as watcher:
        if job.search:
            from fedrl.search.search import run_search

            return run_search(job, directory, address, watcher)
        if job.seeds:
            return train_seeds(job, directory, address, watcher)
        with Run.opened(job, directory, address) as run:
            while not run.done:
                watcher.heed(run.loop.progress())
                watcher.report(run.step(), run.loop.progress())
            return run.finish()
