"""The cluster's side: carry out the order in the job's working directory, and answer in its log."""

import json
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import fedrl
from fedrl.runs.signals import stop_requests
from fedrl.service.order import BEGUN, DRIVER_VARIABLES, JOB_FILE, Order, answer
from fedrl.service.stored import StoredRun
from fedrl.storage.inputs import INPUTS_PREFIX

if TYPE_CHECKING:
    from fedrl.core.trainer import Progress
    from fedrl.runs.watcher import ProgressCallback

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_ARCHIVE_SECONDS = 6 * 3600  # that an archive waits for a client which has gone silent


def carry_out(show: "ProgressCallback") -> None:
    folder = Path.cwd()
    order = Order.read(folder)
    with stop_requests() as stop:
        try:
            run = StoredRun(order.out)
            print(BEGUN + run.location, flush=True)
            if order.action == "pack":
                _offer(run, folder, stop)
            else:
                train = _begin if order.action == "begin" else _resume
                answer(result=train(order, run, folder, partial(_progress, show, stop)))
        except ModuleNotFoundError as error:
            answer(error=f"The cluster lacks {error.name}. Install it on the nodes, or submit with --pip.")
            raise
        except Exception as error:
            answer(error=str(error) or type(error).__name__)
            raise


def _progress(show: "ProgressCallback", early_stop: Event, progress: "Progress") -> None:
    """A signal that came before the run began is raised again, now that the run listens for it."""
    show(progress)
    if early_stop.is_set():
        early_stop.clear()
        signal.raise_signal(signal.SIGTERM)


def _begin(order: Order, run: StoredRun, folder: Path, show: "ProgressCallback") -> dict[str, Any]:
    """The inputs go in after the claim, which wants an empty directory, and before job.yaml does."""
    from fedrl.api import claimed, run_job
    from fedrl.job.load import load_job

    job = load_job(folder / JOB_FILE)
    with _as_driver(folder) as address, claimed(run.location, new=True) as directory:
        try:
            for inputs in _inputs(folder):
                run.keep(inputs)
            return run_job(job, directory, address, None, show)
        finally:
            if not directory.job_file.exists():
                run.drop_inputs()


def _resume(order: Order, run: StoredRun, folder: Path, show: "ProgressCallback") -> dict[str, Any]:
    run.require()
    with tempfile.TemporaryDirectory() as copy:
        run.fetch_inputs(Path(copy))
        with _as_driver(Path(copy)) as address:
            return fedrl.resume(
                run.location, overrides=order.overrides, address=address, trust=True, progress=show
            )


def _inputs(folder: Path) -> list[Path]:
    return list(folder.glob(f"{INPUTS_PREFIX}*"))


@contextmanager
def _as_driver(folder: Path) -> Iterator[str]:
    """Join the cluster that runs this job, so that all its nodes get the inputs in `folder`."""
    from fedrl.runtime.driver import connected

    config, address = json.loads(os.environ[_JOB_CONFIG]), os.environ["RAY_ADDRESS"]
    runtime_env = config.pop("runtime_env")
    del runtime_env["working_dir"]
    for name in DRIVER_VARIABLES:
        del runtime_env["env_vars"][name]
    for inputs in _inputs(folder):
        modules = [path for path in inputs.glob("code/*") if path.is_dir() or path.suffix == ".py"]
        runtime_env["py_modules"] += [str(path) for path in (inputs, *modules) if path.name != "__pycache__"]
        sys.path[:0] = [str(inputs / "code"), str(folder)]
    # Ray refuses to merge two lists of modules, so the job's own list is taken out of its sight.
    with connected(
        address, {_JOB_CONFIG: json.dumps({**config, "runtime_env": {}})}, runtime_env=runtime_env
    ):
        yield address


def _offer(run: StoredRun, folder: Path, fetched: Event) -> None:
    """Keep the run's archive where the dashboard serves files from, until the client stops this job."""
    run.require()
    logs = folder.parents[2] / "logs"  # from SESSION/runtime_resources/working_dir_files/PACKAGE
    archive = logs / f"fedrl-{secrets.token_hex(8)}.tar"
    try:
        with archive.open("wb") as file:
            run.pack(file)
        answer(archive=archive.name, bytes=archive.stat().st_size)
        fetched.wait(_ARCHIVE_SECONDS)
    finally:
        archive.unlink(missing_ok=True)
