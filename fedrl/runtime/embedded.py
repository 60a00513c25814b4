"""Start and stop a private Ray node on this machine."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fedrl.runtime.keeper import Keeper, Plan


class Head(NamedTuple):
    """Where a running node listens, and the token that it asks for."""

    address: str
    token: str


@contextmanager
def private_head(meanwhile: Callable[[], object] = lambda: None) -> Iterator[Head]:
    """Run a node under a keeper process, without connecting to it. `meanwhile` is called as it starts."""
    token = secrets.token_hex(32)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        keeper = Keeper(Plan(), token, log)
        try:
            meanwhile()
            yield Head(keeper.started().address, token)
        finally:
            keeper.stop()
