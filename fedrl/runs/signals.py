"""SIGINT, SIGTERM and SIGHUP as a request to stop at the next point where a checkpoint is whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def stop_requests(on_request: Callable[[], object] = bool) -> Iterator[threading.Event]:
    """The first signal sets the event. A second one interrupts at once."""
    requested = threading.Event()

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        on_request()

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            hang_up = getattr(signal, "SIGHUP", None)
            detached = hang_up is None or signal.getsignal(hang_up) == signal.SIG_IGN  # as under nohup
            for number in (signal.SIGINT, signal.SIGTERM, *([] if detached else [signal.SIGHUP])):
                restore.callback(signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL)
        yield requested
