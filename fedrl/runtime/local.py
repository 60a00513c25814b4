"""A cluster on this machine that lasts as long as a `with` block, for tests and benchmarks."""

import secrets
import tempfile
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

import psutil

from fedrl.runtime.supervisor import NodePlan, Supervisor


class Node(NamedTuple):
    id: str
    supervisor: Supervisor

    def processes(self, title: str = "") -> list[psutil.Process]:
        """The node's living processes whose command line holds `title`, such as "ray::AgentHost"."""
        found = []
        for process in psutil.Process(self.supervisor.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if (words := process.cmdline()) and title in " ".join(words):
                    found.append(process)
        return found


class LocalCluster(ExitStack):
    """A head with the Jobs API, and workers, each with `cpus` CPUs: quiet, on loopback, behind a token."""

    def __init__(self, workers: int = 2, cpus: int = 1) -> None:
        super().__init__()
        self.token = secrets.token_hex(32)
        self.workers: list[Node] = []
        self._count, self._cpus = workers, cpus

    def __enter__(self) -> Self:
        try:
            supervisor = self._supervise(NodePlan(cpus=self._cpus, jobs_port=0))
            started = supervisor.started()
            assert started.jobs_url is not None
            self.address, self.dashboard_url = started.address, started.jobs_url
            self.head = Node(started.node_id, supervisor)
            self.add_workers(self._count)
        except BaseException:
            self.close()
            raise
        return self

    @property
    def variables(self) -> dict[str, str]:
        """What a client exports."""
        return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}

    def add_workers(self, count: int = 1) -> None:
        supervisors = [self._supervise(NodePlan(self.address, cpus=self._cpus)) for _ in range(count)]
        self.workers += [Node(supervisor.started().node_id, supervisor) for supervisor in supervisors]

    def kill_worker(self, index: int = -1) -> None:
        """SIGKILL to all its processes, as if its machine were lost."""
        self.workers.pop(index).supervisor.stop()

    def processes(self, title: str = "") -> list[psutil.Process]:
        return [process for node in (self.head, *self.workers) for process in node.processes(title)]

    def _supervise(self, plan: NodePlan) -> Supervisor:
        log = self.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        supervisor = Supervisor(plan, self.token, log)
        self.callback(supervisor.stop)
        return supervisor
