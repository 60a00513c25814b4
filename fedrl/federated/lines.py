"""Unix sockets from the parameter server to the hosts on its own node.

A Ray call costs more than a small agent's round. So one call keeps such a host answering on a socket for a
whole stretch of rounds. That call also carries whatever goes wrong: the host's exception, or its death.
"""

import pickle
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray._private.worker import global_worker

_PATIENCE_SECONDS = 0.25  # between looks at whether a silent host is still alive


class _Wire:
    def __init__(self, connected: socket.socket) -> None:
        self.socket, self._reader = connected, connected.makefile("rb")

    def send(self, message: object) -> None:
        """A closed end shows in the next `receive`."""
        with suppress(ConnectionError):
            self.socket.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        """None once the other end has closed."""
        try:
            return pickle.load(self._reader)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            return None

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


def attend(path: str, answer: Callable[..., object]) -> None:
    """The host's end: answer each tuple of arguments, until the server hangs up."""
    with closing(_Wire(socket.socket(socket.AF_UNIX))) as wire:
        wire.socket.connect(path)
        while arguments := wire.receive():
            wire.send(answer(*arguments))


class Line:
    """The server's end. `call` is the host's `attend`."""

    def __init__(self, listener: socket.socket, call: Any) -> None:
        self._call = call
        self._await(listener)
        self._wire = _Wire(listener.accept()[0])
        self.send, self.close = self._wire.send, self._wire.close

    def receive(self) -> Any:
        self._await(self._wire.socket)
        return self._wire.receive() or self._fail()

    def _await(self, source: socket.socket) -> None:
        """A process that an env has forked can hold a dead host's socket open."""
        while not wait([source], _PATIENCE_SECONDS):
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
            invited = {}
            for number, host in enumerate(hosts):
                listener = listening.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(path := f"{folder}/{number}")
                listener.listen()
                invited[host] = listener, host.attend.remote(path)
            lines = {host: stack.enter_context(closing(Line(*ends))) for host, ends in invited.items()}
        yield lines
