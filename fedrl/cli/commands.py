"""The commands and their arguments. Each imports what it needs when it runs, so that --help is quick."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fedrl
from fedrl.cli.failures import exit_on_failure
from fedrl.cli.output import print_json, print_result

if TYPE_CHECKING:
    from fedrl.storage.directory import Result

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Address = Annotated[
    str | None,
    typer.Option("--address", metavar="ADDRESS", help="Join this Ray cluster, and start none of our own."),
]
Out = Annotated[
    str | None, typer.Option(metavar="DIR", help="A directory or s3:// address. Default: a new one in runs/.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[key=value]...", help="Changes to the job, such as seed=3.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only the result to stdout, as JSON.")]
RunArgument = Annotated[str, typer.Argument(metavar="DIR", help="The run directory, or s3://...")]
Trust = Annotated[bool, typer.Option("--trust", help="Import the modules that the run names.")]


def command(group: typer.Typer = app, **options: Any) -> Callable[[Callable[..., None]], object]:
    """Add a command whose failure is one message and an exit status."""
    return lambda function: group.command(**options)(exit_on_failure()(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fedrl {fedrl.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Federated policy gradient, DQN and exact planning on Ray. Start with: fedrl train"""


@command()
def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="JOB | key=value",
            help="A job file or a preset (none: the demo), then changes such as algorithm.rounds=500.",
        ),
    ] = None,
    out: Out = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Train N seeds, side by side, with one summary.")
    ] = None,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train a job, and save the run in a directory."""
    from fedrl.job.load import load_job

    source, overrides = _job_and_overrides(arguments or [])
    job = load_job(source, overrides if seeds is None else [*overrides, f"seeds={seeds}"])
    run_and_show(partial(fedrl.train, job, out, address=address), as_json)


@command()
def tune(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job file with a `search` section.")],
    overrides: Overrides = None,
    out: Out = None,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Search hyperparameters, and train the winner again on fresh seeds."""
    run_and_show(partial(fedrl.tune, job, out, overrides=overrides or [], address=address), as_json)


@command()
def resume(
    directory: RunArgument,
    overrides: Overrides = None,
    address: Address = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Go on after a stop, or raise a finished run's budget."""
    run_and_show(
        partial(fedrl.resume, directory, overrides=overrides or [], address=address, trust=trust), as_json
    )


@command()
def presets(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The preset to print.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the ready-made jobs, or print one as a job file."""
    from fedrl.job import presets

    if name is None:
        descriptions = {preset: presets.describe(preset) for preset in presets.names()}
        width = max(map(len, descriptions))
        print_result(
            [{"name": preset, "description": text} for preset, text in descriptions.items()],
            (f"{preset:{width}}  {text}" for preset, text in descriptions.items()),
            as_json,
        )
    elif as_json:
        from fedrl.job.document import parse

        print_json(parse(presets.read(name)))
    else:
        print(presets.read(name), end="")


def _job_and_overrides(arguments: list[str]) -> tuple[str | None, list[str]]:
    from fedrl.job.overrides import is_override

    # A file may be called lr=0.1.yaml. Path.is_file would raise on an override too long for a file name.
    if arguments and (not is_override(arguments[0]) or os.path.isfile(arguments[0])):  # noqa: PTH113
        return arguments[0], arguments[1:]
    return None, arguments


def run_and_show(start: "Callable[..., Result]", as_json: bool) -> None:
    from fedrl.cli.progress import watch
    from fedrl.cli.summary import print_summary

    # Whatever a user's env prints must not mix with the result.
    with redirect_stdout(sys.stderr), watch() as progress:
        result = start(progress=progress)
    if as_json:
        print_json({**result, "directory": str(result.directory)})
    else:
        print_summary(result, result.directory)
