"""Check a cluster's address before this process commits to it."""

import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

from fedrl.errors import InputError
from fedrl.runtime import environment

_PROBE_SECONDS = 15


def split_address(address: str) -> tuple[str, int]:
    """The host and the port of HOST:PORT."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and parts.hostname and parts.port and parts.username is None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"{address!r} is not a Ray address. Give the head's HOST:PORT, such as 127.0.0.1:6379, or 'auto'."
    )


def joinable(address: str) -> str:
    """The HOST:PORT at which this process can join the cluster, or an InputError that says why not.

    `ray.init` retries a bad address for minutes, prints from native code and may abort the process,
    so a process of its own (`fedrl.runtime.probe`) tries first.
    """
    if address != "auto":
        split_address(address)
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-m", "fedrl.runtime.probe", address],
            env=environment.for_child({**environment.QUIET, **environment.NO_ROUTE_LOOK_UP}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        problem = f"no answer in {_PROBE_SECONDS} s"
    else:
        last_line = (probe.stdout if probe.returncode == 0 else probe.stderr).strip().rpartition("\n")[2]
        verdict: dict[str, str] = json.loads(last_line) if probe.returncode == 0 else {"problem": last_line}
        if "address" in verdict:
            return verdict["address"]
        problem = verdict["problem"]
    raise InputError(f"Cannot join the Ray cluster at {address}: {problem}")


def listens(host: str, port: int, seconds: float) -> bool:
    """Whether a connection is accepted within `seconds`."""
    try:
        socket.create_connection((host, port), timeout=seconds).close()
    except OSError:
        return False
    return True


def same(address: str, other: str) -> bool:
    """Whether two addresses lead to one place, such as localhost:6379 and 127.0.0.1:6379."""
    return address == other or not _endpoints(address).isdisjoint(_endpoints(other))


def _endpoints(address: str) -> set[object]:
    host, port = split_address(address)
    try:
        return {endpoint for *_, endpoint in socket.getaddrinfo(host, port)}
    except (OSError, UnicodeError):
        return set()
