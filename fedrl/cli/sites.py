"""The commands of a federation across sites."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import fedrl
from fedrl.cli.commands import AsJson, Overrides, command, run_and_show
from fedrl.cli.output import print_result
from fedrl.sites import DEFAULT_ADDRESS

JobFile = Annotated[str, typer.Argument(metavar="JOB", help="A job file or a preset.")]
Credentials = Annotated[
    Path, typer.Option(metavar="FILE", help="This party's file from `fedrl credentials`.")
]
LocalOut = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run directory. Default: a new one in runs/.")
]


@command()
def credentials(
    job: JobFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory for the files.")],
    overrides: Overrides = None,
    host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name or address that sites dial.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a federation's certificate, and a token for each site."""
    files = fedrl.make_credentials(job, out, overrides=overrides or [], hosts=host or [])
    lines = [
        f"Keep {files['server']} on the server.",
        *(f"Give {file} to {name} alone." for name, file in files["sites"].items()),
    ]
    print_result(files, lines, as_json)


@command()
def serve(
    job: JobFile,
    credentials: Credentials,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run directory.")],
    overrides: Overrides = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where sites dial in.")] = DEFAULT_ADDRESS,
    as_json: AsJson = False,
) -> None:
    """Run a federation's server for sites. Run it again with the same --out to go on."""

    def announce(port: int) -> None:
        print(f"Listening on {listen.rpartition(':')[0]}:{port}, with TLS.", file=sys.stderr, flush=True)

    options: dict[str, Any] = {
        "credentials": credentials,
        "listen": listen,
        "overrides": overrides or [],
        "listening": announce,
    }
    run_and_show(partial(fedrl.serve, job, out, **options), as_json)


@command()
def join(
    job: JobFile,
    credentials: Credentials,
    overrides: Overrides = None,
    server: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The federation's server.")
    ] = DEFAULT_ADDRESS,
    out: LocalOut = None,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to wait for the server.")
    ] = 3600,
    as_json: AsJson = False,
) -> None:
    """Take part in a federation as one site, and keep its policy."""
    options: dict[str, Any] = {
        "credentials": credentials,
        "server": server,
        "overrides": overrides or [],
        "patience": patience,
    }
    run_and_show(partial(fedrl.join, job, out, **options), as_json)
