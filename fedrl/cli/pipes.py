"""Going on when the reader of the output has left, as `head` does."""

import atexit
import os
import stat
import subprocess
import sys
from contextlib import suppress

_RELAY = "trap '' INT TERM HUP; cat 2>/dev/null || exec cat >/dev/null"


def outlive_readers() -> None:
    """Send piped output through a relay, which discards it once nobody reads.

    Catching BrokenPipeError would not do: an env's native code and child processes write to these pipes too.
    """
    pipes: dict[int, list[int]] = {}
    for descriptor in (1, 2):
        with suppress(OSError):
            if stat.S_ISFIFO((status := os.fstat(descriptor)).st_mode) or stat.S_ISSOCK(status.st_mode):
                pipes.setdefault(status.st_ino, []).append(descriptor)  # one relay keeps 2>&1 in order
    for descriptors in pipes.values():
        source, sink = os.pipe()
        with suppress(OSError):  # with no shell, the output goes straight to its reader
            relay = subprocess.Popen(
                ["/bin/sh", "-c", _RELAY],
                stdin=source,
                stdout=descriptors[0],
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([*os.get_exec_path(), os.defpath])},
                start_new_session=True,
            )
            for descriptor in descriptors:
                os.dup2(sink, descriptor)
            atexit.register(_drain, relay, descriptors)
        os.close(source)
        os.close(sink)


def _drain(relay: "subprocess.Popen[bytes]", descriptors: list[int]) -> None:
    """So that the last lines come before whatever the shell prints next."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    for descriptor in descriptors:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    with suppress(subprocess.TimeoutExpired):  # a child may still hold the pipe, or the reader be slow
        relay.wait(0.5)
