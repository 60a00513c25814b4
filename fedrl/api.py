"""`fedrl.train` and `fedrl.resume`."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.fixed import check_same_training, fixed_settings
from fedrl.job.load import JobSource, load_job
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
    with RunDirectory.create(Path(out).expanduser()) as directory, closing(Loop(loaded)) as loop:
        return Run(loop, directory).play(address, callback, progress)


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
        checkpoint = run_directory.load_checkpoint()
        begun = checkpoint["settings"] if checkpoint else fixed_settings(load_job(run_directory.job_file))
        check_same_training(begun, job)
        if job.modules and not trust:
            raise InputError(
                f"Resuming this run imports {', '.join(job.modules)} (from {job.code} if it is there). "
                "Pass --trust (trust=True) if you trust that code."
            )
        with closing(Loop(job)) as loop:
            run = Run(loop, run_directory)
            run.restore(checkpoint)
            del checkpoint
            return run.play(address, callback, progress)
