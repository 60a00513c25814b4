"""A federation on Ray: a parameter-server actor drives the rounds over actors that host the agents.

No actor holds state that a call depends on. When one is lost, the driver replaces it and repeats the call.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import ray
from ray.exceptions import ObjectLostError, RayActorError, RayTaskError

from fedrl.errors import RunError
from fedrl.federated.agent import Agent, Host
from fedrl.federated.messages import Replies, Request, merge
from fedrl.federated.server import Server, ServerState
from fedrl.runtime.resources import free_cpus, require

_ATTEMPTS = 10  # at one call, so that an agent that always crashes its process ends the run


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


class AgentHost(Host):
    """The actor that hosts agents."""


class ParameterServer(Server):
    """The actor that drives the rounds."""


class OnRay:
    """The driver's handle on the actors. The agents' models go to their hosts, never through the server."""

    def __init__(
        self, server: Server, agents: list[Agent], actors: Literal["auto"] | int, cpus: float | None
    ) -> None:
        free = max(free_cpus(), 1.0)
        count = min(len(agents), max(int(free / (cpus or 1)), 1) if actors == "auto" else actors)
        self._cpus = cpus or min(1.0, math.floor(free / count * 100) / 100)
        require([{"CPU": self._cpus}] * count)

        self._rules = server
        self._shares = [dict(list(enumerate(agents))[host::count]) for host in range(count)]
        self._agents = RemoteAgents([self._start_host(share, self._cpus) for share in self._shares])
        self._server = self._start_server()

    def wait_until_ready(self) -> None:
        self._results(lambda: [actor.__ray_ready__.remote() for actor in (self._server, *self._agents.hosts)])

    def close(self) -> None:
        for actor in (self._server, *self._agents.hosts):
            ray.kill(actor)

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        [(state, rows)] = self._results(lambda: [self._server.play.remote(state, self._agents, until)])
        return state, rows

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        parts = self._results(
            lambda: [
                host.play_alone.remote(self._rules, {agent: states[agent] for agent in own}, until)
                for host, own in self._agents.split(range(len(states)))
            ]
        )
        played = {agent: state for part in parts for agent, state in part.items()}
        return [played[agent] for agent in range(len(states))]

    def _start_host(self, agents: dict[int, Agent], cpus: float) -> Any:
        return ray.remote(AgentHost).options(num_cpus=cpus, scheduling_strategy="SPREAD").remote(agents)

    def _start_server(self) -> Any:
        return ray.remote(ParameterServer).options(num_cpus=0).remote(**vars(self._rules))

    def _results(self, calls: Callable[[], list[Any]]) -> list[Any]:
        """Make the calls until they come through. An actor's own exception is raised unwrapped."""
        for _ in range(_ATTEMPTS):
            try:
                return list(ray.get(calls()))
            except (RayTaskError, RayActorError, ObjectLostError) as error:
                cause: BaseException = error
                while isinstance(cause, RayTaskError):
                    cause = cause.cause
                if not isinstance(cause, RayActorError | ObjectLostError):
                    raise cause from None
                self._replace_the_lost()
        raise RunError(f"Actors were lost {_ATTEMPTS} times in a row. The last time: {cause}")

    def _replace_the_lost(self) -> None:
        for index, host in enumerate(self._agents.hosts):
            if _lost(host):  # its node may be gone too, and then it squeezes in on another
                cpus = self._cpus if free_cpus() >= self._cpus else 0
                self._agents.hosts[index] = self._start_host(self._shares[index], cpus)
        if _lost(self._server):
            self._server = self._start_server()


def _lost(actor: Any) -> bool:
    try:
        ray.get(actor.__ray_ready__.remote())
    except RayActorError:
        ray.kill(actor)
        return True
    return False
