"""The commands that use a finished run."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import fedrl
from fedrl.cli.commands import AsJson, Overrides, RunArgument, Trust, app, command
from fedrl.cli.output import print_json, print_result
from fedrl.text import EFFORT, SCORES, number, percent

_MOST_AGENTS = 12

OwnPolicy = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="This agent's own policy, by name or number.")
]


@command(name="eval")
def evaluate(
    directory: RunArgument,
    overrides: Overrides = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="For each agent.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other episodes.")] = 0,
    epsilon: Annotated[float, typer.Option(metavar="P", help="The chance of a random action.")] = 0.0,
    deterministic: Annotated[
        bool | None,
        typer.Option(
            "--deterministic/--stochastic",
            help="Play the best action, or draw one. Default: as the run's score did.",
            show_default=False,
        ),
    ] = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE.gif", help="Record the first episode.")] = None,
    agent: OwnPolicy = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's policy on fresh episodes, also with changed env arguments."""
    with redirect_stdout(sys.stderr):
        scores = fedrl.evaluate(
            directory,
            overrides=overrides or [],
            episodes=episodes,
            seed=seed,
            epsilon=epsilon,
            deterministic=deterministic,
            agent=agent,
            video=video,
            trust=trust,
        )
    print_result(scores, _evaluation_lines(scores, video), as_json)


@command()
def export(
    directory: RunArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Default: in the run directory.")
    ] = None,
    agent: OwnPolicy = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Write a run's policy, with its preprocessing, as ONNX."""
    with redirect_stdout(sys.stderr):
        written = fedrl.export(directory, out, agent=agent, trust=trust)
    lines = [
        f"Wrote {written['file']}, which agrees with the policy on {written['checked']} observations.",
        *(
            f"  input    {name}: {form['dtype']} {tuple(form['shape'])}"
            for name, form in written["inputs"].items()
        ),
        f"  outputs  {', '.join(written['outputs'])}",
    ]
    print_result(written, lines, as_json)


@command()
def report(
    directories: Annotated[list[str], typer.Argument(metavar="DIR...", help="Run directories, or s3://...")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Default: the run's report.html, or ./comparison.html."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's report again, or compare several runs."""
    written = fedrl.report(*directories, out=out)
    lines = [f"Wrote {written['file']}"]
    for group in written["groups"]:
        lines += ["", f"{group['label']} ({len(group['seeds'])} seed{'s' * (len(group['seeds']) > 1)})"]
        lines += [
            f"  {figure.label:12} {_with_interval(group, key, figure.format)}"
            for key, figure in (SCORES | EFFORT).items()
            if key in group
        ]
    print_result(written, lines, as_json)


@app.command()
def schema() -> None:
    """Print the job file's JSON Schema, for editors."""
    from fedrl.job.json_schema import json_schema

    print_json(json_schema())


def _evaluation_lines(scores: Mapping[str, Any], video: Path | None) -> Iterator[str]:
    way = "the best actions" if scores["deterministic"] else "drawn actions"
    yield f"{scores['algorithm']} on {scores['env']}, {scores['episodes']:,} fresh episodes with {way}"
    yield ""
    yield f"  return   {_with_interval(scores, 'eval_return', number)}"
    if "success_rate" in scores:
        yield f"  success  {_with_interval(scores, 'success_rate', percent)}"
    yield f"  length   {number(scores['episode_length'])} steps"
    if "cut_episodes" in scores:
        yield f"  cut      {scores['cut_episodes']:,} {SCORES['cut_episodes'].note}"
    if scores["stuck_rate"]:
        advice = "" if scores["epsilon"] else " A little randomness frees it: --epsilon 0.05"
        yield f"  stuck    {percent(scores['stuck_rate'])} of episodes ended in a fruitless loop.{advice}"
    if "agents" in scores:
        yield ""
        for row in scores["agents"][:_MOST_AGENTS]:
            yield f"  {row['name']}: {_with_interval(row, 'eval_return', number)}"
    if video is not None:
        yield ""
        yield f"Recorded the first episode in {video}"


def _with_interval(scores: Mapping[str, Any], key: str, show: Callable[[float], str]) -> str:
    interval = scores[f"{key}_interval"]
    return show(scores[key]) + (
        f"  (95% interval: {show(interval[0])} to {show(interval[1])})" if interval else ""
    )
