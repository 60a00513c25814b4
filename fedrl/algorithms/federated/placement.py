"""Where a federation runs. This module has the in-process placement, and `actors` the one on Ray."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fedrl.algorithms.federated.agent import Agent, Host
from fedrl.algorithms.federated.messages import Agents, Replies, Request, ScoreRequest
from fedrl.algorithms.federated.server import Server, ServerState
from fedrl.core.trainer import warn_unused
from fedrl.job.schema import Job
from fedrl.user_code import user_modules


class Personal(NamedTuple):
    """What the agents have made of the final policy."""

    states: list[ServerState]
    """Empty where the agents keep their policies to themselves."""
    scores: dict[int, float]
    """By agent, from those that keep theirs."""


class Placement(Agents, Protocol):
    """Its own `ask` is for scores, which do not pass through the server."""

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]: ...

    def hand_over(self, server: Server, final: ScoreRequest, rounds: int) -> Personal:
        """Give each agent the final policy, to train it on alone for `rounds`, which may be 0."""
        ...


class OwnPlacement(Placement, Protocol):
    """Of agents whose own policies the trainer may see."""

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]: ...

    def hand_over(self, server: Server, final: ScoreRequest, rounds: int) -> Personal:
        starts = [server.start(final.parameters)] * len(server.names)
        return Personal(self.play_alone(starts, rounds) if rounds else [], {})


@dataclass(frozen=True)
class InProcess(OwnPlacement):
    server: Server
    host: Host

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        return self.host.ask(request, agents)

    def play(self, state: ServerState, until: int) -> tuple[ServerState, list[dict[str, Any]]]:
        return self.server.play(state, self.host, until)

    def play_alone(self, states: list[ServerState], until: int) -> list[ServerState]:
        return list(self.host.play_alone(self.server, dict(enumerate(states)), until).values())

    def close(self) -> None:
        for agent in self.host.agents.values():
            getattr(agent.estimate, "close", lambda: None)()


@contextmanager
def place(server: Server, agents: list[Agent], job: Job, address: str | None) -> Iterator[Placement]:
    if job.resources.actors == 0:
        warn_unused(address)
        with closing(InProcess(server, Host(dict(enumerate(agents))))) as in_process:
            yield in_process
        return
    from fedrl.runtime.session import session

    with session(address, user_modules(job)):
        from fedrl.algorithms.federated.actors import OnRay

        with closing(OnRay(server, agents, job)) as on_ray:
            on_ray.wait_until_ready()
            yield on_ray
