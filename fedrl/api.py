"""`fedrl.train` and `fedrl.resume`."""

import secrets
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.load import JobSource, load_job
from fedrl.job.schema import Job
from fedrl.runs.directory import Result, RunDirectory
from fedrl.runs.loop import Loop
from fedrl.runs.run import Callback, ProgressCallback, Run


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
    if out is None:
        out = Path("runs", f"{loaded.algorithm.name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    with RunDirectory.create(Path(out).expanduser()) as directory:
        return Run(Loop(loaded), directory).play(address, callback, progress)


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
        _check_same_training(load_job(run_directory.job_file), job)
        if job.modules and not trust:
            raise InputError(
                f"Resuming this run imports {', '.join(job.modules)} (from {job.code} if it is there). "
                "Pass --trust (trust=True) if you trust that code."
            )
        run = Run(Loop(job), run_directory, run_directory.load_checkpoint())
        run.mark_resumed()
        return run.play(address, callback, progress)


def _check_same_training(stored: Job, job: Job) -> None:
    free = {"resources", "evaluation", "checkpoint", "stop", "code", "algorithm"}
    budget = stored.algorithm.budget_key
    changed = [key for key, value in stored if key not in free and value != getattr(job, key)]
    changed += [
        f"algorithm.{key}"
        for key, value in stored.algorithm
        if key != budget and value != getattr(job.algorithm, key, None)
    ]
    if changed:
        raise InputError(
            f"{changed[0]} cannot change in a run that has begun. Resume takes algorithm.{budget} and the "
            "keys of resources, evaluation, checkpoint and stop. For anything else, start a new run."
        )
