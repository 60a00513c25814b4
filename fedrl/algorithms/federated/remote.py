"""Asking agents that live in Ray actors, with or without a timeout."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayActorError

from fedrl.algorithms.federated.lines import Line, lines_to
from fedrl.algorithms.federated.messages import Replies, Request, ScoreRequest, merge, replies_needed


def this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


@dataclass
class RemoteAgents:
    """Agent i lives in host i modulo the number of hosts."""

    hosts: list[Any]
    everyone: int
    timeout: float | None = None
    quorum: float = 1.0
    late: dict[Any, Any] = field(default_factory=dict)
    """The call that each slow host is still working on. It gets no other until then, so none pile up."""
    lost: bool = False
    """Whether a host has died, and the quorum has gone on without it."""
    _nodes: dict[Any, str] = field(default_factory=dict)
    _lines: dict[Any, Line] = field(default_factory=dict)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Within the block, hosts on this node are asked over sockets. A timeout needs Ray's own calls."""
        if self.timeout is None and (new := [host for host in self.hosts if host not in self._nodes]):
            self._nodes.update(zip(new, ray.get([host.node.remote() for host in new]), strict=True))
        here = this_node()
        try:
            with lines_to([host for host in self.hosts if self._nodes.get(host) == here]) as self._lines:
                yield
        finally:
            self._lines = {}

    def ask(self, request: Request, agents: Sequence[int]) -> Replies:
        if self.timeout is not None:
            return self._ask_a_quorum(request, agents, self.timeout)
        calls, lines = [], []
        for host, own in self.split(agents):
            if line := self._lines.get(host):
                line.send((request, own))
                lines.append(line)
            else:
                calls.append(host.ask.remote(request, own))
        return merge([line.receive() for line in lines] + (ray.get(calls) if calls else []))

    def split(self, agents: Sequence[int]) -> list[tuple[Any, list[int]]]:
        shares: list[list[int]] = [[] for _ in self.hosts]
        for agent in agents:
            shares[agent % len(shares)].append(agent)
        return [(host, own) for host, own in zip(self.hosts, shares, strict=True) if own]

    def _ask_a_quorum(self, request: Request, agents: Sequence[int], timeout: float) -> Replies:
        began, needed = time.monotonic(), replies_needed(self.quorum, len(agents), self.everyone)
        needed = max(needed, isinstance(request, ScoreRequest))
        deadline, shares = began + timeout, dict(self.split(agents))
        behind = {self.late[host]: host for host in shares if host in self.late}
        calls = {host.ask.remote(request, own): host for host, own in shares.items() if host not in self.late}
        parts: list[Replies] = []
        failure: RayActorError | None = None
        while calls or behind:
            enough = sum(len(part.agents) for part in parts) >= needed
            patience = None if not enough else max(deadline - time.monotonic(), 0.0) if calls else 0.0
            ready, _ = ray.wait([*calls, *behind], timeout=patience)
            if not ready:
                break
            if host := behind.pop(ready[0], None):  # its old reply is of no use, but it is free again
                del self.late[host]
                calls[host.ask.remote(request, shares[host])] = host
                continue
            del calls[ready[0]]
            try:
                parts.append(ray.get(ready[0]))
            except RayActorError as error:
                failure, self.lost = error, True
            if isinstance(request, ScoreRequest) and not enough:  # episodes take a time of their own
                deadline = began + 2 * (time.monotonic() - began) + timeout
        self.late.update({host: call for call, host in calls.items()})
        if failure is not None and sum(len(part.agents) for part in parts) < needed:
            raise failure
        return merge(parts)
