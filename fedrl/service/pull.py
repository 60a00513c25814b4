"""Fetching a run directory. A short job packs it on the head, and the dashboard serves the archive."""

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fedrl.errors import InputError, RunError
from fedrl.job.document import parse, render
from fedrl.job.paths import path_arguments
from fedrl.service.client import Client
from fedrl.service.jobs import RemoteJob
from fedrl.service.order import JOB_FILE, Order
from fedrl.storage.inputs import INPUTS_PREFIX, inputs_part
from fedrl.storage.location import local_only


def pull(job: RemoteJob, out: Path) -> Path:
    """`out` appears whole or not at all. Of a job that is under way, it holds the latest checkpoint."""
    out = local_only(out).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is occupied. Choose another directory.")
    order = Order("pack", job.info()["metadata"]["out"])
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pull-", dir=out.parent) as folder:
            archive, draft = Path(folder, "run.tar"), Path(folder, "run")
            _download(job.client, order, archive)
            unpack(archive, draft)
            draft.rename(out)
    except OSError as error:
        raise RunError(f"Cannot write {out}: {error.strerror}.") from error
    return out


def unpack(archive: Path, run: Path) -> None:
    """Takes only plain files below `run`, and gives its job files paths that hold there."""
    try:
        with tarfile.open(archive, "r:") as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if not member.isfile() or name.is_absolute() or ".." in name.parts or "\\" in member.name:
                    raise RunError(f"The cluster sent an archive with an unsafe entry: {member.name!r}.")
                tar.extract(member, run, set_attrs=False, filter="data")
    except tarfile.TarError as error:
        raise RunError(f"The cluster sent a damaged archive: {error}.") from error
    for file in run.rglob(JOB_FILE):
        if not file.relative_to(run).parts[0].startswith(INPUTS_PREFIX):
            _point_at_inputs(file, run)


def _point_at_inputs(file: Path, run: Path) -> None:
    job = parse(file.read_bytes())
    for holder, key in [*path_arguments(job), (job, "code")]:
        if isinstance(holder[key], str) and (part := inputs_part(holder[key])):
            holder[key] = os.path.relpath(run / part, file.parent)
        elif key == "code":
            job["code"] = None
    file.write_text(render(job), encoding="utf-8")


def _download(client: Client, order: Order, archive: Path) -> None:
    side_job = RemoteJob(client, RemoteJob.new_id("pull")).start(order, {}, {})
    try:
        view = next(view for view in side_job.views() if view.answer or view.ended)
        if "archive" not in view.answer:
            raise RunError(f"Cannot pull the run. {view.error}")
        client.download(view.info["driver_node_id"], view.answer["archive"], archive)
        if archive.stat().st_size != view.answer["bytes"]:
            raise RunError("The download was cut off. Try again.")
    finally:
        with suppress(InputError, RunError):  # left alone, it cleans up and ends by itself
            side_job.ask_to_stop()
