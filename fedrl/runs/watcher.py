"""The caller's side of training: callbacks, and stopping on a signal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fedrl.core.trainer import Metrics, Progress
from fedrl.runs.signals import stop_requests
from fedrl.stopping import StopRequest, stoppable

Callback = Callable[[Metrics], object]
ProgressCallback = Callable[[Progress], object]


@dataclass(frozen=True)
class Watcher:
    callback: Callback | None
    progress: ProgressCallback | None
    stop: StopRequest

    def report(self, rows: list[Metrics], progress: Progress) -> None:
        if self.callback:
            for row in rows:
                self.callback(row)
        if self.progress:
            self.progress(progress)


@contextmanager
def watching(callback: Callback | None, progress: ProgressCallback | None) -> Iterator[Watcher]:
    """Within it, a signal makes `check_stop` raise."""
    with stoppable() as stop, stop_requests(stop.ask):
        yield Watcher(callback, progress, stop)
