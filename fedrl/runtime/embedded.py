"""Start and stop a private Ray node on this machine."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NamedTuple

from fedrl.runtime.keeper import Keeper, Plan


class Head(NamedTuple):
    """Where a running node listens, and the token that it asks for."""

    address: str
    token: str


@contextmanager
def private_head() -> Iterator[Head]:
    """Run a node under a keeper process, without connecting to it."""
    token = secrets.token_hex(32)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        keeper = Keeper(Plan(), token, log)
        try:
            import_module("ray")  # the caller needs it next, and would otherwise only be waiting
            yield Head(keeper.started().address, token)
        finally:
            keeper.stop()
