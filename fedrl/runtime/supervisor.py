"""The handle on a supervisor process (`fedrl.runtime.head`), which runs one Ray node and then cleans up."""

import json
import os
import subprocess
import sys
from typing import IO, NamedTuple

from fedrl.errors import RunError
from fedrl.runtime import environment

LOOPBACK = "127.0.0.1"


class NodePlan(NamedTuple):
    """What node to run. The defaults describe the embedded Ray, and a port of 0 is any free one."""

    head: str | None = None
    """The HOST:PORT of the head to join. None makes this node the head."""
    ip: str = LOOPBACK
    cpus: int | None = None
    port: int = 0
    jobs_port: int | None = None
    """Where a head serves the Jobs API. None serves none."""

    @property
    def embedded(self) -> bool:
        return self.head is None and self.jobs_port is None


class Started(NamedTuple):
    """What a supervisor reports once its node is up."""

    address: str
    jobs_url: str | None
    node_id: str
    logs: str


class Supervisor:
    """Starts the node, without waiting for it.

    The supervisor is outside the terminal's process group, so Ctrl-C does not reach the actors. Unless it is
    `detached`, it outlives this process just long enough to clean up, however this process ends.
    """

    def __init__(self, plan: NodePlan, token: str, log: IO[str], *, detached: bool = False) -> None:
        variables = {**environment.QUIET, **environment.ONE_THREAD, **environment.private(token)}
        owner = None if detached else os.getpid()
        self._log = log
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fedrl.runtime.head", json.dumps([owner, *plan])],
            env=environment.for_child(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )

    def started(self) -> Started:
        """Wait until the node is up."""
        assert self.process.stdout is not None
        if report := self.process.stdout.readline():
            return Started(*json.loads(report))
        self.process.wait()
        self._log.seek(0)
        raise RunError(f"Ray did not start:\n{self._log.read()[-2000:].strip()}")

    def stop(self) -> None:
        """Kill the node's processes, with no notice to its cluster. A detached supervisor needs SIGTERM."""
        if self.process.returncode is None:
            self.process.communicate("stop\n")
