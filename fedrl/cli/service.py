"""`fedrl submit` and `fedrl jobs`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedrl.cli.commands import AsJson, Overrides, app, command
from fedrl.cli.output import print_json, print_result
from fedrl.text import printable

if TYPE_CHECKING:
    from fedrl.service.jobs import RemoteJob

jobs = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(jobs, name="jobs", help="Watch, stop, resume and fetch the jobs on a cluster.")

Url = Annotated[
    str | None,
    typer.Option("--address", metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265."),
]
JobId = Annotated[str, typer.Argument(metavar="ID", help="As `fedrl jobs list` shows it.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's id, and do not wait for its end.")]


@command()
def submit(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job file or a preset, to train or to search.")],
    overrides: Overrides = None,
    address: Url = None,
    detach: Detach = False,
    pip: Annotated[
        list[str] | None, typer.Option(metavar="PKG", help="Install this on the cluster. May be repeated.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run directory on the cluster, or an s3:// address.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a job to a Ray cluster, and follow it. The token is Ray's own: RAY_AUTH_TOKEN."""
    from fedrl.cli.progress import show_warnings
    from fedrl.job.load import load_job
    from fedrl.service.submit import send

    with redirect_stdout(sys.stderr), show_warnings():
        remote = send(load_job(job, overrides or []), address, out, pip or [])
    _see_through(remote, detach, as_json)


@command(jobs, name="list")
def list_all(address: Url = None, as_json: AsJson = False) -> None:
    """List the cluster's fedrl jobs."""
    from fedrl.service.client import Client
    from fedrl.service.jobs import list_jobs

    rows = list_jobs(Client(address))
    table = (
        [list(rows[0]), *([printable(str(cell)) for cell in row.values()] for row in rows)] if rows else []
    )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    print_result(rows, lines or ["No jobs."], as_json)


@command(jobs)
def status(job_id: JobId, address: Url = None, as_json: AsJson = False) -> None:
    """Show a job's state, and its result if it has one."""
    _print_status(_job(address, job_id), as_json)


@command(jobs)
def logs(
    job_id: JobId,
    address: Url = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Follow it as `submit` does.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a job's log."""
    job = _job(address, job_id)
    if follow:
        _follow(job, as_json)
        return
    view = job.view()
    log = view.log + (f"Error: {view.error}\n" if view.info["status"] == "FAILED" else "")
    print_result({"job_id": job.id, "logs": log}, log.splitlines(), as_json)


@command(jobs)
def stop(job_id: JobId, address: Url = None, as_json: AsJson = False) -> None:
    """Stop a job at a checkpoint, from which it can be resumed."""
    job = _job(address, job_id)
    job.stop()
    _print_status(job, as_json)


@command(jobs)
def resume(
    job_id: JobId,
    overrides: Overrides = None,
    address: Url = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Go on with a job's run on the cluster, as a new job."""
    _see_through(_job(address, job_id).resumed(overrides or []), detach, as_json)


@command(jobs)
def pull(
    job_id: JobId,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty directory. Default: runs/ID.")
    ] = None,
    address: Url = None,
    as_json: AsJson = False,
) -> None:
    """Copy a job's run directory to this machine."""
    from fedrl.service.pull import pull

    directory = pull(_job(address, job_id), out or Path("runs", job_id))
    print_result({"job_id": job_id, "directory": str(directory)}, [f"Saved in {directory}"], as_json)


@command(jobs, hidden=True)
def carry_out() -> None:
    """The entrypoint of every job on a cluster."""
    from fedrl.cli.progress import watch
    from fedrl.service.entry import carry_out

    with watch() as progress:
        carry_out(progress)


def _job(address: str | None, job_id: str) -> "RemoteJob":
    from fedrl.service.client import Client
    from fedrl.service.jobs import RemoteJob

    return RemoteJob(Client(address), job_id)


def _see_through(job: "RemoteJob", detach: bool, as_json: bool) -> None:
    if not detach:
        print(f"Submitted {job.id}", file=sys.stderr)
        _follow(job, as_json)
    elif as_json:
        print_json({"job_id": job.id, "status": "pending"})
    else:
        print(job.id)
        print(f"Follow it with: {job.command('logs')} --follow", file=sys.stderr)


def _follow(job: "RemoteJob", as_json: bool) -> None:
    from fedrl.cli.summary import print_summary

    result = job.follow(lambda line: print(printable(line), file=sys.stderr))
    if as_json:
        print_json(result)
    else:
        print_summary(result, result["directory"])
        print(f"That is on the cluster. Fetch it with: {job.command('pull')}")


def _print_status(job: "RemoteJob", as_json: bool) -> None:
    from fedrl.cli.summary import print_summary

    fields: dict[str, Any] = job.status()
    if as_json:
        print_json(fields)
        return
    result = fields.pop("result", None)
    for key, value in fields.items():
        if value is not None:
            print(f"{key:10} {printable(str(value))}")
    if result:
        print()
        print_summary(result, fields["directory"])
    elif fields["status"] == "stopped":
        print(f"\nGo on with: {job.command('resume')}")
