"""The server's record of its sites: who has joined, what each has been asked, and what it has answered.

gRPC's threads call `join` and `poll`. The training thread calls the rest. Nothing here knows of gRPC.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedrl.algorithms.federated.members import Terms
from fedrl.algorithms.federated.messages import Replies, merge, replies_needed
from fedrl.algorithms.federated.rules import Vector
from fedrl.errors import InputError
from fedrl.sites import codec
from fedrl.sites.wire_pb2 import Answer, Settings, Spaces, Task

log = logging.getLogger("fedrl")

POLL_SECONDS = 5.0
LINGER_SECONDS = 30.0  # at the end, for a site that is slow, or has died
_TICK_SECONDS = 0.2
_QUIET_SECONDS = 15.0  # before saying whom the server is waiting for


class SessionError(Exception):
    """The session is from before a restart, or is `superseded`: another process has joined as this site."""

    def __init__(self, superseded: bool) -> None:
        self.superseded = superseded


class FailedError(Exception):
    """The run has failed, and the server is about to exit."""


@dataclass
class _Seat:
    name: str
    has_task: threading.Condition
    spaces: Spaces | None = None
    session: int = 0
    sessions: set[int] = field(default_factory=set)
    briefed: bool = False
    task: Task | None = None
    reply: tuple[Vector, int] | None = None
    late: bool = False
    """It missed an exchange and has not been heard from since, so a quorum does not wait for it."""
    left: bool = False


class Switchboard:
    def __init__(
        self, names: Sequence[str], timeout: float | None, quorum: float, heed: Callable[[], None]
    ) -> None:
        """`heed` is called while waiting, and may raise to end the wait."""
        self._lock = threading.Lock()
        self._news = threading.Condition(self._lock)
        self._seats = [_Seat(name, threading.Condition(self._lock)) for name in names]
        self._timeout, self._quorum, self._heed = timeout, quorum, heed
        self.agreed: Spaces | None = None
        """What all sites have in common. It is fixed once training begins."""
        self._settings: list[Settings] = []
        self._due: Vector = codec.SCORES
        self._tasks = self._awaited = 0
        self._closed = self._failed = False

    def join(self, number: int, spaces: Spaces) -> int:
        codec.terms_in(spaces)
        with self._lock:
            seat = self._seats[number]
            others = [other.spaces for other in self._seats if other is not seat and other.spaces is not None]
            for ours in others if self.agreed is None else [self.agreed]:
                if reason := codec.difference(ours, spaces) or self._breach(spaces):
                    raise InputError(f"{seat.name} cannot share the federation's policy: {reason}.")
            seat.spaces, seat.session = spaces, secrets.randbits(63) + 1
            seat.sessions.add(seat.session)
            seat.briefed = seat.late = False
            seat.has_task.notify_all()
            self._news.notify()
            return seat.session

    def poll(self, number: int, answer: Answer) -> Task:
        seat = self._seats[number]

        def has_news() -> bool:
            return seat.task is not None or seat.session != answer.session or self._closed or self._failed

        with self._lock:
            if answer.session == seat.session != 0:
                seat.late = False
                self._take(seat, answer)
                seat.has_task.wait_for(has_news, POLL_SECONDS)
            if not answer.session == seat.session != 0:
                raise SessionError(answer.session in seat.sessions)
            task = seat.task or Task()
            if task.kind == Task.LEAVE or self._failed:
                seat.left = True
                self._news.notify()
            if self._failed:
                raise FailedError
            if task.kind != Task.WAIT and not seat.briefed:
                seat.briefed, task = True, Task.FromString(task.SerializeToString())
                task.settings.CopyFrom(self._settings[number])
            return task

    def agree(self) -> Terms:
        """Wait for the sites, unless a run that is being resumed has its terms already."""
        with self._lock:
            if self.agreed is None:
                self._wait(self._seats, lambda seat: seat.spaces is not None, "to join", from_quorum=True)
                joined = [seat.spaces for seat in self._seats if seat.spaces is not None]
                self.agreed = agreed = Spaces.FromString(joined[0].SerializeToString())
                if not all(spaces.valid_actions for spaces in joined):
                    agreed.valid_actions = b""
                if any(spaces.dynamics_digest != agreed.dynamics_digest for spaces in joined):
                    agreed.dynamics_digest = b""
            return codec.terms_in(self.agreed, shared_dynamics=bool(self.agreed.dynamics_digest))

    def brief(self, settings: list[Settings]) -> None:
        self._settings = settings

    def ask(self, task: Task, numbers: Sequence[int], due: Vector) -> Replies:
        """The answers to a task, which are vectors like `due`."""
        seats = [self._seats[number] for number in numbers]
        with self._lock:
            self._tasks += 1
            task.id, self._due, self._awaited = self._tasks, due, sum(not seat.late for seat in seats)
            for seat in seats:
                seat.task, seat.reply = task, None
                seat.has_task.notify_all()
            try:
                self._wait(
                    seats, lambda seat: seat.reply is not None, "to answer", from_quorum=due is codec.SCORES
                )
            finally:
                for seat in seats:
                    seat.task, seat.late = None, seat.reply is None
            answered = [
                (number, seat.reply) for number, seat in zip(numbers, seats, strict=True) if seat.reply
            ]
        return merge(
            [Replies(np.array([number]), vector[None], steps) for number, (vector, steps) in answered]
        )

    def dismiss(self, farewell: Task | None) -> None:
        """Give the sites a while to hear that the run is over, or with None that it has failed."""
        with self._lock:
            self._failed = farewell is None
            for seat in self._seats:
                seat.task = farewell
                seat.has_task.notify_all()
            self._news.wait_for(
                lambda: all(seat.left or not seat.session for seat in self._seats), LINGER_SECONDS
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for seat in self._seats:
                seat.has_task.notify_all()

    def _breach(self, spaces: Spaces) -> str | None:
        if self.agreed is not None and self.agreed.valid_actions:
            if not spaces.valid_actions:
                return "training has begun on finite models, and it has none"
            if self.agreed.dynamics_digest not in (b"", spaces.dynamics_digest):
                return "training has begun on shared dynamics, and its own differ"
        return None

    def _take(self, seat: _Seat, answer: Answer) -> None:
        if answer.task > self._tasks:
            raise InputError(f"{seat.name} answered task {answer.task}, which was never set.")
        if seat.task is None or not answer.task or answer.task != seat.task.id:
            return  # nothing was due, or the exchange has gone on without it
        if answer.round != seat.task.round:
            raise InputError(
                f"{seat.name} answered for round {answer.round}, and it is round {seat.task.round}."
            )
        seat.reply, seat.task = (codec.unpack(answer.vector, self._due), min(answer.env_steps, 2**40)), None
        self._awaited -= 1
        if self._awaited <= 0:
            self._news.notify()

    def _wait(self, seats: list[_Seat], done: Callable[[_Seat], bool], what: str, from_quorum: bool) -> None:
        """Until all are done, or a quorum is and the time is up.

        Starting and scoring take times of their own, so with `from_quorum` the clock starts at the quorum.
        """
        began, needed = time.monotonic(), replies_needed(self._quorum, len(seats), len(self._seats))
        deadline = None if from_quorum or self._timeout is None else began + self._timeout
        said = False
        while missing := [seat for seat in seats if not done(seat)]:
            now, pause = time.monotonic(), _TICK_SECONDS
            if self._timeout is not None and len(seats) - len(missing) >= needed:
                deadline = deadline or now + self._timeout
                if now >= deadline or all(seat.late for seat in missing):
                    return
            if deadline and now < deadline:
                pause = min(pause, deadline - now)
            if now - began > _QUIET_SECONDS and not said:
                log.warning("Waiting for %s %s.", ", ".join(seat.name for seat in missing[:10]), what)
                said = True
            self._heed()
            self._news.wait(pause)
