"""Unix sockets from the parameter server to the hosts on its own node.

A Ray call costs more than a small agent's round. So one call keeps such a host answering on a socket for a
whole stretch of rounds. That call also carries whatever goes wrong: the host's exception, or its death.
"""

import io
import pickle
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray._private.worker import global_worker

_PATIENCE_SECONDS = 0.25  # between looks at whether a silent host is still alive


def _patiently(check: Callable[[], None], operation: Callable[..., Any], *arguments: object) -> Any:
    while True:
        try:
            return operation(*arguments)
        except TimeoutError:
            check()


class _Incoming(io.RawIOBase):
    def __init__(self, read: Callable[[Any], int]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._read(buffer)


class Wire:
    """Pickles over a socket. Each time that the socket times out, `check` may end the wait by raising."""

    def __init__(self, connected: socket.socket, check: Callable[[], None] = lambda: None) -> None:
        self._send = partial(_patiently, check, connected.send)
        self._reader = io.BufferedReader(_Incoming(partial(_patiently, check, connected.recv_into)))

    def send(self, message: object) -> None:
        """A closed end shows in the next `receive`."""
        rest = memoryview(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        with suppress(ConnectionError):
            while rest:
                rest = rest[self._send(rest) :]

    def receive(self) -> Any:
        """None once the other end has closed."""
        try:
            return pickle.load(self._reader)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            return None


def attend(path: str, answer: Callable[..., object]) -> None:
    """The host's end: answer each tuple of arguments, until the server hangs up."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        wire = Wire(connection)
        while arguments := wire.receive():
            wire.send(answer(*arguments))


class Line:
    """The server's end. `call` is the host's `attend`."""

    def __init__(self, listener: socket.socket, call: Any) -> None:
        self._call = call
        listener.settimeout(_PATIENCE_SECONDS)
        self.socket: socket.socket = _patiently(self._check, listener.accept)[0]
        self.socket.settimeout(_PATIENCE_SECONDS)
        self._wire = Wire(self.socket, self._check)
        self.send = self._wire.send

    def receive(self) -> Any:
        return self._wire.receive() or self._fail()

    def _check(self) -> None:
        """A process that an env has forked can hold a dead host's socket open."""
        if ray.wait([self._call], timeout=0)[0]:
            self._fail()

    def _fail(self) -> NoReturn:
        ray.get(self._call)
        raise ConnectionError("A host of agents hung up on the parameter server.")


@contextmanager
def lines_to(hosts: Sequence[Any]) -> Iterator[dict[Any, Line]]:
    """The sockets are made in a folder that only this user can enter, and it is gone once they connect."""
    node: Any = global_worker.node
    beside_rays_own = Path(node.raylet_socket_name).parent  # so that the path is short enough
    with ExitStack() as stack:
        with tempfile.TemporaryDirectory(prefix="", dir=beside_rays_own) as folder, ExitStack() as listening:
            invited, lines = {}, {}
            for number, host in enumerate(hosts):
                listener = listening.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(path := f"{folder}/{number}")
                listener.listen()
                invited[host] = listener, host.attend.remote(path)
            for host, ends in invited.items():
                lines[host] = Line(*ends)
                stack.enter_context(lines[host].socket)
        yield lines
