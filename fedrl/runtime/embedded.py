"""Start and stop a private Ray node on this machine."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fedrl.runtime.supervisor import NodePlan, Supervisor


class Head(NamedTuple):
    """Where a running node listens, and the token that it asks for."""

    address: str
    token: str


@contextmanager
def private_head(meanwhile: Callable[[], object] = lambda: None) -> Iterator[Head]:
    """Run a node under a supervisor process, without connecting to it. `meanwhile` is called as it starts."""
    token = secrets.token_hex(32)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        supervisor = Supervisor(NodePlan(), token, log)
        try:
            meanwhile()
            yield Head(supervisor.started().address, token)
        finally:
            supervisor.stop()
