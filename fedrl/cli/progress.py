"""What stderr shows while a run goes on: its progress and its warnings."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import rich.progress
from rich.console import Console

from fedrl.cli.trials import trial_table
from fedrl.text import LIVE_SCORES, SCORES, printable

if TYPE_CHECKING:
    from fedrl.core.trainer import Progress

_LINES_PER_RUN = 5
_SECONDS_BETWEEN_LINES = 60.0


@contextmanager
def watch() -> Iterator[Callable[["Progress"], None]]:
    """Yield a run's `progress` callback: a live bar on a terminal, and else a few plain lines."""
    console = Console(stderr=True)
    with show_warnings():
        if console.is_interactive:
            with _bar(console) as update:
                yield update
        else:
            yield _Lines()


def _position(progress: "Progress") -> str:
    return f"{progress.unit} {progress.position:,}" + (f"/{progress.budget:,}" if progress.budget else "")


def _scores(progress: "Progress") -> str:
    metrics = progress.metrics
    shown = [key for key in LIVE_SCORES if metrics.get(key) is not None]
    return "  ".join(f"{SCORES[key].label} {SCORES[key].format(metrics[key])}" for key in shown)


@contextmanager
def _bar(console: Console) -> Iterator[Callable[["Progress"], None]]:
    trials: list[Any] = []

    class BarOverTrials(rich.progress.Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield from super().get_renderables()
            if trials:
                yield trial_table(trials)

    bar = BarOverTrials(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(bar_width=24),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("{task.fields[scores]}", markup=False),
        console=console,
        refresh_per_second=5,
        transient=True,
    )
    task = bar.add_task("starting", total=None, scores="")

    def update(progress: "Progress") -> None:
        trials[:] = progress.metrics.get("trials", trials)
        if bar.tasks[0].total != progress.budget:
            bar.reset(task, completed=progress.position)  # a resumed run's head start is not speed
        bar.update(
            task,
            description=_position(progress),
            completed=progress.position
            if progress.share is None
            else progress.share * (progress.budget or 1),
            total=progress.budget,
            scores=_scores(progress),
        )

    with bar:
        yield update


class _Lines:
    """A line at the start, at each fifth of the budget, and each minute in between."""

    def __init__(self) -> None:
        self._part = -1
        self._printed_at = time.monotonic()

    def __call__(self, progress: "Progress") -> None:
        part = progress.position * _LINES_PER_RUN // progress.budget if progress.budget else 0
        now = time.monotonic()
        if part > self._part or now - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self._part, self._printed_at = part, now
            print(f"{_position(progress)}  {_scores(progress)}".rstrip(), file=sys.stderr)


class _WarningPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time: the live bar replaces it, to keep messages above itself.
        print(f"Warning: {printable(record.getMessage())}", file=sys.stderr)


@contextmanager
def show_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("fedrl"), _WarningPrinter(logging.WARNING)
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated
