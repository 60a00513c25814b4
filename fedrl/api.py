"""`fedrl.train`, `fedrl.tune` and `fedrl.resume`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path

from fedrl.core.trainer import Progress
from fedrl.errors import InputError
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.job.load import JobSource, load_job, with_fresh_code
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.results.trust import require_trust
from fedrl.runs.failures import explained_failures
from fedrl.runs.run import Run
from fedrl.runs.seeds import train_seeds
from fedrl.runs.watcher import Callback, ProgressCallback, watching
from fedrl.storage.directory import SITE_FILE, SITES_FILE, Result, RunDirectory, default_path
from fedrl.storage.location import Location, locate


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
        out: A new or empty directory for the run, or an s3:// address. By default, a new one under `runs/`.
        overrides: `key=value` texts, as on the command line.
        address: A running Ray cluster to use in place of embedded Ray.
        callback: Called with each row of metrics.jsonl, as a dict.
        progress: Called a few times a second with the position and the latest metrics.
    """
    loaded = with_fresh_code(load_job(job, overrides))
    if loaded.search:
        raise InputError("The job has a `search` section. Run it with `fedrl tune`, or add search=null.")
    with claimed(default_path(loaded.algorithm.name) if out is None else out, new=True) as directory:
        return run_job(loaded, directory, address, callback, progress)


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
    loaded = with_fresh_code(load_job(job, overrides))
    if not loaded.search:
        raise InputError(
            "The job has no `search` section. Add one, such as search.algorithm.lr='[0.01, 0.001]'."
        )
    with claimed(default_path(loaded.algorithm.name) if out is None else out, new=True) as directory:
        return run_job(loaded, directory, address, callback, progress)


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
    with claimed(directory, new=False) as run_directory:
        if any((run_directory.path / name).exists() for name in (SITES_FILE, SITE_FILE)):
            raise InputError("This run has sites. Go on with the same `fedrl serve` or `join` command.")
        job = load_job(run_directory.job_file, overrides)
        check_same_training(fixed_settings(load_job(run_directory.job_file)), job)
        require_trust(job, trust)
        return run_job(with_fresh_code(job), run_directory, address, callback, progress)


def claimed(location: Location, new: bool) -> AbstractContextManager[RunDirectory]:
    """The directory to write, on this machine or staged for S3."""
    place = locate(location)
    if isinstance(place, Path):
        return (RunDirectory.create if new else RunDirectory.reopen)(place)
    from fedrl.storage.staging import staged

    return staged(place, new)


@masked_errors()
def run_job(
    job: Job,
    directory: RunDirectory,
    address: str | None,
    callback: Callback | None,
    progress: ProgressCallback | None,
) -> Result:
    def checked(latest: Progress) -> None:
        directory.check_uploads()
        if progress:
            progress(latest)

    with explained_failures(job, directory), watching(callback, checked) as watcher:
        if job.search:
            from fedrl.search.search import run_search

            return run_search(job, directory, address, watcher)
        if job.seeds:
            return train_seeds(job, directory, address, watcher)
        with Run.opened(job, directory, address) as run:
            while not run.done:
                watcher.report(run.step(), run.loop.progress())
            return run.finish()
