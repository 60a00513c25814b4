"""Where a federation runs. This module has the in-process placement, and `actors` the one on Ray."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from fedrl.federated.agent import Agent, Host
from fedrl.federated.server import Server, ServerState
from fedrl.job.schema import Resources
from fedrl.runs.trainer import warn_unused


class Placement(Protocol):
    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]: ...

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]: ...


@dataclass(frozen=True)
class InProcess:
    server: Server
    host: Host

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        return self.server.play(state, self.host, until)

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        return list(self.host.play_alone(self.server, dict(enumerate(states)), until).values())


@contextmanager
def place(
    server: Server, agents: list[Agent], resources: Resources, address: str | None, modules: Sequence[Path]
) -> Iterator[Placement]:
    if resources.actors == 0:
        warn_unused(address)
        yield InProcess(server, Host(dict(enumerate(agents))))
        return
    from fedrl.runtime.session import session

    with session(address, modules):
        from fedrl.federated.actors import OnRay

        with closing(OnRay(server, agents, resources.actors, resources.cpus)) as placement:
            placement.wait_until_ready()
            yield placement
