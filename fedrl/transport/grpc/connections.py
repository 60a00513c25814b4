"""The server's record of its sites: who has joined, what each has been asked, and what it has answered.

gRPC's threads call `join` and `poll`. The training thread calls the rest.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fedrl.errors import InputError
from fedrl.stopping import QUIET_SECONDS, check_stop
from fedrl.text import listed
from fedrl.transport.grpc.codec import MAX_MESSAGE, pack, unpack
from fedrl.transport.grpc.wire_pb2 import Answer, Introduction, Task
from fedrl.transport.messages import Call, LostError, Reply, Transport
from fedrl.transport.quorum import Deadline, Quorum

POLL_SECONDS = 5.0
LINGER_SECONDS = 30.0  # at the end, for a site that is slow, or has died
_TICK_SECONDS = 0.2
_GRACE_SECONDS = 1.0  # before a stop ends a wait, so that it seldom cuts a round short

Admit = Callable[[str, Introduction, list[Introduction]], None]
"""(a site's name, its introduction, those of the others that have joined). It raises InputError to refuse."""


class SessionError(Exception):
    """The session is from before a restart, or is `superseded`: another process has joined as this site."""

    def __init__(self, superseded: bool) -> None:
        self.superseded = superseded


class FailedError(Exception):
    """The run has failed, and the server is about to exit."""


@dataclass
class _Connection:
    name: str
    has_task: threading.Condition
    introduction: Introduction | None = None
    session: int = 0
    sessions: set[int] = field(default_factory=set)
    briefed: bool = False
    task: Task | None = None
    reply: Reply | LostError | None = None
    straggler: bool = False
    """It missed an exchange and has not been heard from since, so a quorum does not wait for it."""
    left: bool = False


class Connections(Transport):
    def __init__(self, names: Sequence[str], quorum: Quorum, admit: Admit) -> None:
        self._lock = threading.Lock()
        self._news = threading.Condition(self._lock)
        self._sites = [_Connection(name, threading.Condition(self._lock)) for name in names]
        self._quorum, self._admit = quorum, admit
        self.briefings: list[str] = []
        """For each site. They must be set before the first call."""
        self._tasks = self._awaited = 0
        self._closed = self._failed = False

    def join(self, number: int, introduction: Introduction) -> int:
        with self._lock:
            site = self._sites[number]
            others = [other.introduction for other in self._sites if other is not site and other.introduction]
            self._admit(site.name, introduction, others)
            site.introduction, site.session = introduction, secrets.randbits(63) + 1
            site.sessions.add(site.session)
            site.briefed = site.straggler = False
            site.has_task.notify_all()
            self._news.notify()
            return site.session

    def poll(self, number: int, answer: Answer) -> Task:
        site = self._sites[number]

        def has_news() -> bool:
            return site.task is not None or site.session != answer.session or self._closed or self._failed

        with self._lock:
            if answer.session == site.session != 0:
                site.straggler = False
                self._take(site, answer)
                site.has_task.wait_for(has_news, POLL_SECONDS)
            if not answer.session == site.session != 0:
                raise SessionError(answer.session in site.sessions)
            task = site.task or Task()
            if task.leave or self._failed:
                site.left = True
                self._news.notify()
            if self._failed:
                raise FailedError
            if task.id and not site.briefed:
                site.briefed, task = True, Task.FromString(task.SerializeToString())
                task.briefing = self.briefings[number]
            return task

    def when_joined(self, begin: Callable[[list[Introduction]], None]) -> None:
        """Wait for the sites, and call `begin` before any other can join."""
        with self._lock:
            deadline = Deadline(self._quorum, len(self._sites), timed=False, slack=0)
            self._wait(self._sites, lambda site: site.introduction is not None, deadline, "join")
            begin([site.introduction for site in self._sites if site.introduction])

    def ask(self, calls: Mapping[int, Call]) -> dict[int, Reply]:
        sites, tasks = {number: self._sites[number] for number in calls}, dict[int, Task]()
        with self._lock:
            self._awaited = sum(not site.straggler for site in sites.values())
            for number, call in calls.items():
                tasks[id(call)] = tasks.get(id(call)) or self._task(call)
                sites[number].task, sites[number].reply = tasks[id(call)], None
                sites[number].has_task.notify_all()
            try:
                deadline = Deadline(self._quorum, len(calls), call.timed)
                self._wait(list(sites.values()), lambda site: site.reply is not None, deadline, "answer")
            finally:
                for site in sites.values():
                    site.task, site.straggler = None, site.reply is None
            if any(isinstance(site.reply, LostError) for site in sites.values()):
                raise LostError
            return {number: site.reply for number, site in sites.items() if isinstance(site.reply, Reply)}

    def dismiss(self, last: Call | None) -> None:
        """Give the sites a while to hear that the run is over, or with None that it has failed."""
        with self._lock:
            self._failed, farewell = last is None, last and self._task(last, leave=True)
            for site in self._sites:
                site.task = farewell
                site.has_task.notify_all()
            self._news.wait_for(
                lambda: all(site.left or not site.session for site in self._sites), LINGER_SECONDS
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for site in self._sites:
                site.has_task.notify_all()

    def _task(self, call: Call, leave: bool = False) -> Task:
        self._tasks += 1
        if len(arrays := pack(call.arrays)) > MAX_MESSAGE - 2**20:
            raise InputError(
                f"A call of `{call.method}` has {len(arrays):,} bytes, and sites take {MAX_MESSAGE:,}."
            )
        return Task(id=self._tasks, method=call.method, round=call.round, arrays=arrays, leave=leave)

    def _take(self, site: _Connection, answer: Answer) -> None:
        if answer.task > self._tasks:
            raise InputError(f"{site.name} answered task {answer.task}, which was never set.")
        if site.task is None or answer.task != site.task.id:
            return  # nothing was due, or the exchange has gone on without it
        if answer.round != site.task.round:
            raise InputError(
                f"{site.name} answered for round {answer.round}, and it is round {site.task.round}."
            )
        site.reply = (
            LostError() if answer.lost else Reply(unpack(answer.arrays), min(answer.env_steps, 2**40))
        )
        site.task, self._awaited = None, self._awaited - 1
        if self._awaited <= 0:
            self._news.notify()

    def _wait(
        self, sites: list[_Connection], done: Callable[[_Connection], bool], deadline: Deadline, verb: str
    ) -> None:
        began, said = time.monotonic(), False
        while missing := [site for site in sites if not done(site)]:
            left = deadline.seconds_left(len(sites) - len(missing), all(site.straggler for site in missing))
            if not left:
                return
            if (waited := time.monotonic() - began) > _GRACE_SECONDS:
                check_stop()
            if not said and (said := waited > QUIET_SECONDS):
                logging.getLogger("fedrl").warning(
                    "Waiting for %s to %s.", listed([s.name for s in missing]), verb
                )
            self._news.wait(min(left, _TICK_SECONDS))
