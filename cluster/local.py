"""Start, inspect and stop a Ray cluster on this machine, for development. See docs/recovery.md."""

import argparse
import contextlib
import ipaddress
import json
import os
import secrets
import shlex
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from fedrl.errors import InputError, RunError
from fedrl.runtime.cluster import listens, split_address
from fedrl.runtime.supervisor import LOOPBACK, NodePlan, Supervisor

_STOPPING_SECONDS = 30


class State:
    """The state directory: the token, and for each node a record of its supervisor, and its log."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.token_file = self.path / "ray-token"
        if self.path.exists() and self.path.stat().st_uid != os.getuid():
            raise InputError(f"{self.path} belongs to another user. Choose another with --dir.")

    def records(self) -> dict[Path, dict[str, Any]]:
        return {file: json.loads(file.read_text()) for file in sorted(self.path.glob("ray-node-*.json"))}

    def running(self) -> list[psutil.Process]:
        return [supervisor for supervisor in map(_supervisor_of, self.records().values()) if supervisor]

    def write_token(self, token: str) -> None:
        self.token_file.touch(mode=0o600, exist_ok=False)
        self.token_file.write_text(token)

    def start_nodes(self, plans: list[NodePlan]) -> None:
        """A supervisor is recorded before it is waited for, so that `stop` finds it whatever happens."""
        token, starting = self.token_file.read_text(), []
        with contextlib.ExitStack() as logs:
            for number, plan in enumerate(plans, len(self.records())):
                file = self.path / f"ray-node-{number:03}.json"
                log = logs.enter_context(file.with_suffix(".log").open("w+", errors="replace"))
                supervisor = Supervisor(plan, token, log, detached=True)
                pid = supervisor.process.pid
                record = {"role": "worker" if plan.head else "head", "pid": pid, "born": _birth(pid)}
                file.write_text(json.dumps(record))
                starting.append((file, record, supervisor))
            for file, record, supervisor in starting:
                file.write_text(json.dumps(record | supervisor.started()._asdict()))

    def clear(self) -> None:
        """End the recorded supervisors, each of which ends its own descendants."""
        for supervisor in self.running():
            with contextlib.suppress(psutil.NoSuchProcess):
                supervisor.terminate()
        for _ in range(_STOPPING_SECONDS * 10):
            if not (left := self.running()):
                break
            psutil.wait_procs(left, timeout=0.1)
        else:
            raise RunError(f"Process {left[0].pid} did not end in {_STOPPING_SECONDS} s.")
        for file in self.records():
            file.with_suffix(".log").unlink(missing_ok=True)
            file.unlink()
        self.token_file.unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.path / "ray-lock"):
            yield


def _birth(pid: int) -> float:
    """Seconds after boot, which tell a process from a later one with its number, whatever the clock does."""
    return round(float(psutil.Process(pid).create_time() - psutil.boot_time()), 2)


def _supervisor_of(record: dict[str, Any]) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(record["pid"])
        if abs(_birth(process.pid) - record["born"]) <= 1 and "fedrl.runtime.head" in process.cmdline():
            return process
    return None


def start(state: State, options: argparse.Namespace) -> int:
    token = os.environ.get("RAY_AUTH_TOKEN") if options.join else secrets.token_hex(32)
    if not token:
        raise InputError("--join needs the head's token in RAY_AUTH_TOKEN.")
    cpus = max((os.cpu_count() or 1) // (options.workers + 1), 1) if options.cpus is None else options.cpus
    with state.locked():
        if state.running():
            raise InputError(f"A cluster is running from {state.path}. Stop it, or give another --dir.")
        _check_network(options)
        state.clear()
        state.write_token(token)
        try:
            if not (head := options.join):
                state.start_nodes([NodePlan(None, options.ip, cpus, options.port, options.jobs_port)])
                [head] = (record["address"] for record in state.records().values())
            state.start_nodes([NodePlan(head, options.ip, cpus)] * options.workers)
        except BaseException:
            state.clear()
            raise
    return status(state, options)


def _check_network(options: argparse.Namespace) -> None:
    """Ray would retry for minutes."""
    for port in (options.port, options.jobs_port):
        try:
            socket.create_server((options.ip, port)).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on {options.ip}:{port}: {error}") from error
    if options.join and not listens(*split_address(options.join), seconds=4):
        raise InputError(f"Cannot reach the head at {options.join}.")
    if options.ip != LOOPBACK:
        print("With --ip, Ray listens on every interface of this network namespace.", file=sys.stderr)


def status(state: State, options: argparse.Namespace) -> int:
    """Exits with 0 only if every node is running."""
    nodes = [record | {"running": bool(_supervisor_of(record))} for record in state.records().values()]
    first = nodes[0] if nodes else {}
    address, jobs_url = first.get("address"), first.get("jobs_url")
    if options.json:
        facts = {"address": address, "jobs_url": jobs_url, "token_file": str(state.token_file)}
        print(json.dumps(facts | {"nodes": nodes}))
    elif not any(node["running"] for node in nodes):
        print(f"No cluster is running from {state.path}.")
    else:
        for node in nodes:
            condition = f"running, logs in {node.get('logs')}" if node["running"] else "lost"
            print(f"{node['role']:6} (process {node['pid']}): {condition}")
        print(f'\nexport RAY_AUTH_MODE=token RAY_AUTH_TOKEN="$(cat {shlex.quote(str(state.token_file))})"')
        print(f"fedrl train JOB --address {address}")
        if jobs_url:
            print(f"fedrl submit JOB --address {jobs_url}")
    return 0 if nodes and all(node["running"] for node in nodes) else 1


def stop(state: State, options: argparse.Namespace) -> int:
    count = 0
    if state.path.exists():
        with state.locked():
            count = len(state.running())
            state.clear()
    print(json.dumps({"stopped": count}) if options.json else f"Nodes stopped: {count}.")
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _ip(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["start", "status", "stop"])
    default = Path(tempfile.gettempdir(), f"fedrl-cluster-{os.getuid()}")
    parser.add_argument("--dir", type=Path, default=default, help="the state directory (%(default)s)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("start").add_argument
    add("--workers", type=_count, default=2, help="worker nodes (%(default)s)")
    add("--cpus", type=_count, help="CPUs of each node (an equal share of this machine's)")
    add("--ip", type=_ip, default=LOOPBACK, help="the nodes' address, one of this machine's (%(default)s)")
    add("--port", type=_count, default=0, help="the head's port (any free one)")
    add("--jobs-port", type=_count, default=0, help="the port of the Jobs API (any free one)")
    add("--join", metavar="HOST:PORT", help="start only workers, for this head, with RAY_AUTH_TOKEN")
    return parser


def main() -> int:
    options = _parser().parse_args()
    try:
        return {"start": start, "status": status, "stop": stop}[options.command](State(options.dir), options)
    except (InputError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
