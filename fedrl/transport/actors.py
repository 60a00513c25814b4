"""Agents on Ray: actors host them, and a parameter-server actor calls those, with no driver in between."""

import logging
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError

from fedrl.core.sections import Resources
from fedrl.runtime.pool import ActorPool, unwrapped
from fedrl.runtime.resources import free_cpus, require
from fedrl.runtime.waiting import get
from fedrl.stopping import QUIET_SECONDS, check_stop
from fedrl.text import listed
from fedrl.transport.local import Host
from fedrl.transport.messages import Call, Callee, LostError, Outcome, Reply, Transport
from fedrl.transport.quorum import Deadline, Quorum

_HOSTS_UNDER_A_TIMEOUT = 16  # at least, since a slow agent holds up those that share its host
_SIGN_OF_LIFE_SECONDS = 0.5
_POLL_SECONDS = 1.0  # longer than a chunk of rounds, so that a stop seldom cuts one short


class AgentHost(Host):
    """The actor that hosts agents."""

    def ask_pickled(self, calls: bytes) -> bytes:
        """Ray passes bytes as they are, and is slow to pack many small arrays."""
        return pickle.dumps(self.ask(pickle.loads(calls)), pickle.HIGHEST_PROTOCOL)


class ParameterServer(Transport):
    """The actor that calls the hosts. Agent i lives in host i modulo their number."""

    def __init__(self, names: list[str], quorum: Quorum) -> None:
        self._names, self._quorum = names, quorum
        self._stragglers: dict[Any, Any] = {}
        """The call that each slow host is still working on. It gets no other until then, so none pile up."""
        self._pending: dict[Any, list[int]] = {}
        self._asked_at = monotonic()

    def run(self, hosts: list[Any], singly: bool, function: Callable[..., Any], *arguments: Any) -> Any:
        """The outcome, and when each host was lost that the quorum has gone on without.

        `singly` gives each agent a call of its own, which shows whose env crashes its process.
        """
        self._hosts, self._singly = hosts, singly and self._quorum.timeout is None
        self._losses: dict[int, str] = {}
        return function(self, *arguments), self._losses

    def ask(self, calls: Mapping[int, Call]) -> dict[int, Reply]:
        shares: dict[Any, dict[int, Call]] = {}
        for agent, call in calls.items():
            shares.setdefault(agent if self._singly else agent % len(self._hosts), {})[agent] = call
        self._pending, self._asked_at = {}, monotonic()
        if self._quorum.timeout is not None:
            return self._ask_a_quorum(call, {self._hosts[index]: own for index, own in shares.items()})
        sent = [self._send(own) for own in shares.values()]
        replies = {agent: reply for one in sent for agent, reply in self._receive(one, call).items()}
        if self._losses:
            raise LostError(self._losses)
        return replies

    def awaited(self) -> list[str]:
        """The agents that have kept the present exchange waiting for long."""
        pending = dict(self._pending) if monotonic() - self._asked_at > QUIET_SECONDS else {}
        slow = ray.wait(list(pending), num_returns=len(pending), timeout=0)[1] if pending else []
        return [self._names[agent] for one in slow for agent in pending[one]]

    def _ask_a_quorum(self, call: Call, shares: dict[Any, dict[int, Call]]) -> dict[int, Reply]:
        deadline = Deadline(self._quorum, sum(map(len, shares.values())), call.timed)
        behind = {self._stragglers[host]: host for host in shares if host in self._stragglers}
        sent = {self._send(own): host for host, own in shares.items() if host not in self._stragglers}
        self._pending |= {one: list(shares[host]) for one, host in behind.items()}
        replies: dict[int, Reply] = {}
        while (left := deadline.seconds_left(len(replies), not sent)) == math.inf or sent or behind:
            if not (sent or behind):
                raise LostError(self._losses)
            ready, _ = ray.wait([*sent, *behind], timeout=None if left == math.inf else left)
            if not ready:
                break
            if host := behind.pop(ready[0], None):  # its old reply is of no use, but it is free again
                del self._stragglers[host]
                sent[self._send(shares[host])] = host
            else:
                del sent[ready[0]]
                replies |= self._receive(ready[0], call)
        self._stragglers |= {host: one for one, host in sent.items()}
        return replies

    def _send(self, calls: dict[int, Call]) -> Any:
        host = self._hosts[next(iter(calls)) % len(self._hosts)]
        sent = host.ask_pickled.remote(pickle.dumps(calls, pickle.HIGHEST_PROTOCOL))
        self._pending[sent] = list(calls)
        return sent

    def _receive(self, sent: Any, call: Call) -> dict[int, Reply]:
        try:
            replies: dict[int, Reply] = pickle.loads(ray.get(sent))
        except RayActorError:
            agent = self._pending[sent][0]
            whose = f", in the turn of {self._names[agent]}" * self._singly
            self._losses.setdefault(agent % len(self._hosts), f"in round {call.round + 1}{whose}")
            return {}
        return replies


class OnRay(Transport):
    """The driver's handle on the actors. The agents go to their hosts, and never through the server."""

    def __init__(self, agents: Sequence[Callee], quorum: Quorum, resources: Resources, on_gpu: bool) -> None:
        actors, cpus, free = resources.actors, resources.cpus, max(free_cpus(), 1.0)
        if actors == "auto":
            actors = max(
                int(free / (cpus or 1)), _HOSTS_UNDER_A_TIMEOUT if quorum.timeout and not cpus else 1
            )
        count = min(len(agents), actors)
        cpus = cpus or min(1.0, math.floor(free / count * 100) / 100)
        gpus = resources.gpus or on_gpu * math.floor(100 / count) / 100
        require([{"CPU": cpus, "GPU": gpus}] * count)

        self._pool, self._patience = ActorPool(), quorum.timeout and _SIGN_OF_LIFE_SECONDS
        self._after_a_loss, self._said = False, list[str]()
        names = [agent.name for agent in agents]
        for host in range(count):
            share = dict(list(enumerate(agents))[host::count])
            options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
            self._pool.start(f"the host of {listed(names[host::count])}", AgentHost, (share,), **options)
        self._pool.start(
            "the parameter server", ParameterServer, (names, quorum), num_cpus=0, max_concurrency=2
        )

    def wait_until_ready(self) -> None:
        while True:
            *hosts, server = self._pool.actors
            calls = [*(host.warm_up.remote() for host in hosts), server.awaited.remote()]
            try:
                get({call: self._pool.label(index) for index, call in enumerate(calls)})
                return
            except RayError as error:
                self._pool.recover(error, "at the start")

    def close(self) -> None:
        self._pool.close()

    def ask(self, calls: Mapping[int, Call]) -> dict[int, Reply]:
        return self.drive(ParameterServer.ask, calls)

    def drive(self, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
        *hosts, server = self._pool.actors
        running = server.run.remote(hosts, self._after_a_loss, function, *arguments)
        try:
            while not ray.wait([running], timeout=_POLL_SECONDS)[0]:
                check_stop()
                self._say_who_is_slow(server)
            outcome: Outcome
            outcome, losses = ray.get(running)
        except RayError as error:
            self._after_a_loss = True
            if isinstance(cause := unwrapped(error), LostError):
                self._pool.replace_lost(cause.args[0], self._patience)
            else:
                self._pool.recover(error, patience=self._patience)
            raise LostError from None
        if losses:
            self._pool.replace_lost(losses, self._patience)
        return outcome

    def progressed(self) -> None:
        self._after_a_loss = False
        self._pool.succeeded()

    def _say_who_is_slow(self, server: Any) -> None:
        for answer in ray.wait([server.awaited.remote()], timeout=_POLL_SECONDS)[0]:
            if (names := ray.get(answer)) and names != self._said:
                logging.getLogger("fedrl").warning("Waiting for %s.", listed(names))
                self._said = names
