"""`fedrl.submit`."""

import logging
import platform
from collections.abc import Sequence
from importlib.metadata import version
from os import PathLike, fspath

from fedrl.errors import InputError
from fedrl.job.load import JobSource, load_job
from fedrl.job.schema import Job
from fedrl.masking import masked_errors
from fedrl.runs.loop import Loop
from fedrl.search.objective import Objective
from fedrl.search.space import Space
from fedrl.service.client import Client
from fedrl.service.inputs import job_files
from fedrl.service.jobs import Echo, RemoteJob
from fedrl.service.order import Order
from fedrl.storage.directory import Result
from fedrl.storage.location import locate

log = logging.getLogger("fedrl")

_OLDEST_PYTHON = (3, 11)


def submit(
    job: JobSource,
    address: str | None = None,
    *,
    overrides: Sequence[str] = (),
    out: str | PathLike[str] | None = None,
    pip: Sequence[str] = (),
    detach: bool = False,
    echo: Echo | None = None,
) -> Result:
    """Run a training or search job on a Ray cluster, and return its result with a `job_id`.

    Args:
        job: A job file, a preset's name, a dict or a Job.
        address: The URL of the cluster's dashboard. The token is Ray's own, as in RAY_AUTH_TOKEN.
        overrides: `key=value` texts, as on the command line.
        out: The run directory on the cluster, or an s3:// address. By default, a new one.
        pip: Requirements to install on the cluster for this job.
        detach: Return at once, with only the `job_id` and a `status`.
        echo: Called with each line of the job's log.
    """
    remote = send(load_job(job, overrides), address, fspath(out or ""), pip)
    return Result({"job_id": remote.id, "status": "pending"} if detach else remote.follow(echo))


@masked_errors()
def send(job: Job, address: str | None, out: str | None, pip: Sequence[str]) -> RemoteJob:
    _check_options(out or "", pip)
    _check_job(job)
    files = job_files(job)
    client = Client(address)
    _check_versions(client)
    remote = RemoteJob(client, RemoteJob.new_id(job.algorithm.name))
    facts = {"algorithm": job.algorithm.name, "env": job.env.id}
    return remote.start(Order("begin", out or remote.id), files, facts, pip)


def _check_job(job: Job) -> None:
    """Against its env. Whether it fits the hardware is for the cluster to say."""
    if dict(job.algorithm).get("device", "cpu") != "cpu":
        job = job.model_copy(update={"algorithm": job.algorithm.model_copy(update={"device": "cpu"})})
    if job.search:
        space = Space(job)
        Objective.of(space, space.check())
    else:
        Loop.outline(job)


def _check_options(out: str, pip: Sequence[str]) -> None:
    if "://" in out:
        locate(out)  # refuses one with credentials, which all who use the cluster would see
    if not out.isprintable():
        raise InputError(f"--out has a control character: {out!r}.")
    if isinstance(pip, str):
        raise InputError(f"pip is a list of requirements, such as [{pip!r}].")
    for package in pip:
        # Each becomes a line of a requirements file, where pip would obey options and expand variables.
        if not (package[:1].isalnum() and package.isprintable()) or "${" in package or " -" in package:
            raise InputError(f"--pip takes one requirement, such as 'pygame>=2.5', and not {package!r}.")


def _check_versions(client: Client) -> None:
    if _minor(client.ray_version) != _minor(ours := version("ray")):
        raise InputError(
            f"The cluster has Ray {client.ray_version}, and this fedrl is for Ray {ours}. "
            "The first two numbers must agree."
        )
    theirs, ours = client.python_version(), platform.python_version()
    if theirs and _minor(theirs) != _minor(ours):
        mismatch = f"The cluster has Python {theirs}, and this machine has Python {ours}."
        if _minor(theirs) < _OLDEST_PYTHON:
            raise InputError(f"{mismatch} fedrl needs {'.'.join(map(str, _OLDEST_PYTHON))} or later.")
        log.warning("%s Your own modules have to run on both.", mismatch)


def _minor(release: str) -> tuple[int, ...]:
    return tuple(int(number) for number in release.split(".")[:2])
