"""A federation on Ray: a parameter-server actor drives the rounds over actors that host the agents.

No actor holds state that a call depends on, so Ray may restart any of them and repeat its call.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import ray

from fedrl.errors import RunError
from fedrl.federated.agent import Agent, Host
from fedrl.federated.messages import Replies, Request, merge
from fedrl.federated.server import Server, ServerState
from fedrl.runtime.resources import free_cpus, require

_RESILIENT = {"max_restarts": -1, "max_task_retries": 10}


class AgentHost(Host):
    def __init__(self, stored: list[Any]) -> None:
        super().__init__(ray.get(stored[0]))

    def ready(self) -> None:
        """Returns once the agents are loaded."""


@dataclass
class RemoteAgents:
    """Agent i lives in host i modulo the number of hosts."""

    hosts: list[Any]

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        calls = [host.ask.remote(request, own) for host, own in self.split(agents)]
        return merge(ray.get(calls))

    def split(self, agents: Sequence[int]) -> list[tuple[Any, list[int]]]:
        shares: list[list[int]] = [[] for _ in self.hosts]
        for agent in agents:
            shares[agent % len(shares)].append(agent)
        return [(host, own) for host, own in zip(self.hosts, shares, strict=True) if own]


@dataclass
class ParameterServer:
    server: Server
    agents: RemoteAgents

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        return self.server.play(state, self.agents, until)


class OnRay:
    """The driver's handle on the actors. The agents' models go to their hosts, never through the server."""

    def __init__(
        self, server: Server, agents: list[Agent], actors: Literal["auto"] | int, cpus: float | None
    ) -> None:
        free = max(free_cpus(), 1.0)
        count = min(len(agents), max(int(free / (cpus or 1)), 1) if actors == "auto" else actors)
        cpus = cpus or min(1.0, math.floor(free / count * 100) / 100)
        require([{"CPU": cpus}] * count)

        self._server = server
        # A restarted host reads its agents from the object store again, so these references must live on.
        self._stored = [ray.put(dict(list(enumerate(agents))[host::count])) for host in range(count)]
        host_class = ray.remote(AgentHost).options(num_cpus=cpus, scheduling_strategy="SPREAD", **_RESILIENT)
        self.agents = RemoteAgents([host_class.remote([stored]) for stored in self._stored])
        self.server: Any = (
            ray.remote(ParameterServer).options(num_cpus=0, **_RESILIENT).remote(server, self.agents)
        )

    def __enter__(self) -> Self:
        _wait([self.server.__ray_ready__.remote(), *(host.ready.remote() for host in self.agents.hosts)])
        return self

    def __exit__(self, *_: object) -> None:
        for actor in (self.server, *self.agents.hosts):
            ray.kill(actor)

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        [(state, rows)] = _wait([self.server.play.remote(state, until)])
        return state, rows

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        calls = [
            host.play_alone.remote(self._server, {agent: states[agent] for agent in own}, until)
            for host, own in self.agents.split(range(len(states)))
        ]
        played = {agent: state for part in _wait(calls) for agent, state in part.items()}
        return [played[agent] for agent in range(len(states))]


def _wait(calls: list[Any]) -> list[Any]:
    """The results, or the failure as the actor met it, without Ray's wrapping."""
    try:
        return list(ray.get(calls))
    except ray.exceptions.RayTaskError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        raise cause from error
    except ray.exceptions.RayError as error:
        raise RunError(f"Ray lost an actor for good: {error}") from error
