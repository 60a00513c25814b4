"""End the process, with one clear message, when the cluster's head is lost.

Nothing can be raised instead: the main thread is stuck in Ray's native code, which retries for a minute
and then ends the process itself.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fedrl.errors import RunError
from fedrl.runtime.cluster import listens, split_address

_MISSES = 5  # in a row, a second apart
_CONNECT_SECONDS = 3

_listeners: list[Callable[[str], object]] = []


@contextmanager
def on_lost_head(listener: Callable[[str], object]) -> Iterator[None]:
    """Have `listener` called with the message, from another thread, before the process ends."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def watching_head(address: str) -> Iterator[None]:
    """A connection is all it asks for, so a head that is only overloaded does not count as lost."""
    message = f"The Ray head at {address} was lost. `fedrl resume` goes on from the last checkpoint."
    released = threading.Event()

    def lost() -> bool:
        return not listens(*split_address(address), _CONNECT_SECONDS)

    def watch() -> None:
        misses = 0
        while not released.wait(1):
            if misses == _MISSES:
                _abandon(message)
            misses = misses + 1 if lost() else 0

    threading.Thread(target=watch, name="fedrl-watchdog", daemon=True).start()
    try:
        yield
    except Exception as error:
        if lost():
            raise RunError(message) from error
        raise
    finally:
        released.set()


def _abandon(message: str) -> None:
    try:
        for listener in _listeners:
            with suppress(OSError):
                listener(message)
        print(f"Error: {message}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)
