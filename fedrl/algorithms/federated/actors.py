"""A federation on Ray: a parameter-server actor drives the rounds over actors that host the agents.

No actor holds state that a result depends on. When one is lost, the driver replaces it and repeats the call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, RayActorError, RayTaskError

from fedrl.algorithms.federated.agent import Agent, Host
from fedrl.algorithms.federated.lines import attend
from fedrl.algorithms.federated.messages import Replies, Request
from fedrl.algorithms.federated.placement import OwnPlacement
from fedrl.algorithms.federated.remote import RemoteAgents, this_node
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.algorithms.federated.settings import FederatedSettings
from fedrl.errors import RunError
from fedrl.job.schema import Job
from fedrl.runtime.replacement import places
from fedrl.runtime.resources import free_cpus, require

Outcome = TypeVar("Outcome")

_ATTEMPTS = 10  # at one call, so that an agent that always crashes its process ends the run
_HOSTS_UNDER_A_TIMEOUT = 16  # at least, since a slow agent holds up those that share its host
_SIGN_OF_LIFE_SECONDS = 0.5


class AgentHost(Host):
    """The actor that hosts agents."""

    def node(self) -> str:
        return this_node()

    def attend(self, path: str) -> None:
        attend(path, self.ask)


class ParameterServer:
    """The actor that drives the rounds."""

    def __init__(self, server: Server, timeout: float | None, quorum: float) -> None:
        self.server, self.agents = server, RemoteAgents([], len(server.names), timeout, quorum)

    def play(self, state: ServerState, hosts: list[Any], until: int) -> tuple[ServerState, list[Any], bool]:
        self.agents.hosts, self.agents.lost = hosts, False
        with self.agents.connected():
            return *self.server.play(state, self.agents, until), self.agents.lost


class OnRay(OwnPlacement):
    """The driver's handle on the actors. The agents' models go to their hosts, never through the server."""

    def __init__(self, server: Server, agents: list[Agent], job: Job) -> None:
        settings, actors, cpus = job.algorithm, job.resources.actors, job.resources.cpus
        assert isinstance(settings, FederatedSettings)
        free = max(free_cpus(), 1.0)
        if actors == "auto":
            actors = max(
                int(free / (cpus or 1)), _HOSTS_UNDER_A_TIMEOUT if settings.timeout and not cpus else 1
            )
        count = min(len(agents), actors)
        cpus = cpus or min(1.0, math.floor(free / count * 100) / 100)
        self._gpus = job.resources.gpus or (settings.device != "cpu") * math.floor(100 / count) / 100
        require([{"CPU": cpus, "GPU": self._gpus}] * count)

        self._rules = server
        self._shares = [dict(list(enumerate(agents))[host::count]) for host in range(count)]
        hosts = [
            self._start_host(share, num_cpus=cpus, scheduling_strategy="SPREAD") for share in self._shares
        ]
        self._agents = RemoteAgents(hosts, len(agents), settings.timeout, settings.quorum)
        self._server = self._start_server(num_cpus=0)

    def wait_until_ready(self) -> None:
        def calls() -> list[Any]:
            return [
                self._server.__ray_ready__.remote(),
                *(host.warm_up.remote() for host in self._agents.hosts),
            ]

        self._insisting(lambda: ray.get(calls()))

    def close(self) -> None:
        for actor in self._actors():
            ray.kill(actor)

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        return self._insisting(lambda: self._agents.ask(request, agents))

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        played: Any = self._insisting(
            lambda: ray.get(self._server.play.remote(state, self._agents.hosts, until))
        )
        moved, rows, lost = played
        if lost:
            self._replace_the_lost()
        return moved, rows

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        def calls() -> list[Any]:
            return [
                host.play_alone.remote(self._rules, {agent: states[agent] for agent in own}, until)
                for host, own in self._agents.split(range(len(states)))
            ]

        played = {
            agent: state
            for part in self._insisting(lambda: ray.get(calls()))
            for agent, state in part.items()
        }
        return [played[agent] for agent in range(len(states))]

    def _actors(self) -> list[Any]:
        return [self._server, *self._agents.hosts]

    def _start_host(self, agents: dict[int, Agent], **place: Any) -> Any:
        return ray.remote(AgentHost).options(num_gpus=self._gpus, **place).remote(agents)

    def _start_server(self, **place: Any) -> Any:
        patience = self._agents.timeout, self._agents.quorum
        return ray.remote(ParameterServer).options(**place).remote(self._rules, *patience)

    def _insisting(self, call: Callable[[], Outcome]) -> Outcome:
        """Make the call until it comes through. An actor's own exception is raised unwrapped."""
        for _ in range(_ATTEMPTS):
            try:
                return call()
            except (RayTaskError, RayActorError, ObjectLostError) as error:
                cause: BaseException = error
                while isinstance(cause, RayTaskError):
                    cause = cause.cause
                if not isinstance(cause, RayActorError | ObjectLostError):
                    raise cause from None
                self._replace_the_lost()
        raise RunError(f"Actors were lost {_ATTEMPTS} times in a row. The last time: {cause}")

    def _replace_the_lost(self) -> None:
        signs = [actor.__ray_ready__.remote() for actor in self._actors()]
        ray.wait(signs, num_returns=len(signs), timeout=self._agents.timeout and _SIGN_OF_LIFE_SECONDS)
        server_lost, *hosts_lost = map(_failed, signs)
        place = places()
        for index in (index for index, lost in enumerate(hosts_lost) if lost):
            ray.kill(self._agents.hosts[index])
            self._agents.hosts[index] = self._start_host(self._shares[index], **next(place))
        if server_lost:
            ray.kill(self._server)
            self._server = self._start_server(**next(place))


def _failed(call: Any) -> bool:
    try:
        ray.get(call, timeout=0)
    except GetTimeoutError:
        return False
    except RayActorError:
        return True
    return False
