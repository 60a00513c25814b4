"""Start and stop a private Ray node on this machine."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from fedrl.errors import RunError
from fedrl.runtime import environment


class Head(NamedTuple):
    """Where a running node listens, and the token that it asks for."""

    address: str
    token: str


@contextmanager
def private_head() -> Iterator[Head]:
    """Run a node under a keeper process (`fedrl.runtime.head`), without connecting to it.

    The keeper is outside the terminal's process group, so Ctrl-C does not reach the actors, and it
    outlives this process just long enough to clean up, however this process ends.
    """
    token = secrets.token_hex(32)
    variables = {**environment.QUIET, **environment.ONE_THREAD, **environment.private(token)}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "fedrl.runtime.head", str(os.getpid())],
            env=environment.for_child(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
        try:
            import_module("ray")  # the caller needs it next, and would otherwise only be waiting
            assert keeper.stdout is not None
            address = keeper.stdout.readline().strip()
            if not address:
                keeper.wait()
                log.seek(0)
                raise RunError(f"The embedded Ray did not start:\n{log.read()[-2000:].strip()}")
            yield Head(address, token)
        finally:
            keeper.communicate("stop\n")
