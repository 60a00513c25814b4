"""The caller's side of training: callbacks, and stopping on a signal."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from fedrl.core.trainer import Metrics, Progress
from fedrl.errors import Interrupted
from fedrl.runs.signals import stop_requests

Callback = Callable[[Metrics], object]
ProgressCallback = Callable[[Progress], object]


@dataclass(frozen=True)
class Watcher:
    callback: Callback | None
    progress: ProgressCallback | None
    stop: Event
    directory: Path | str

    def report(self, rows: list[Metrics], progress: Progress) -> None:
        if self.callback:
            for row in rows:
                self.callback(row)
        if self.progress:
            self.progress(progress)

    def heed(self, progress: Progress) -> None:
        """Raise Interrupted if a signal has asked for that."""
        if self.stop.is_set():
            raise Interrupted(
                f"Stopped at {progress.unit} {progress.position}. "
                f"Go on with: fedrl resume {shlex.quote(str(self.directory))}"
            )


@contextmanager
def watching(
    directory: Path | str, callback: Callback | None, progress: ProgressCallback | None
) -> Iterator[Watcher]:
    with stop_requests() as stop:
        yield Watcher(callback, progress, stop, directory)
