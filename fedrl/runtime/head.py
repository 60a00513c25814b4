"""The keeper of an embedded Ray: a program that runs one lean node for as long as its parent wants it.

It prints the node's address, waits for a line on stdin or for its parent's death, then kills all its
descendants and removes its directory. `fedrl.runtime.embedded` starts it, with the right environment.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.resource_isolation_config import ResourceIsolationConfig
from ray._raylet import persist_port  # type: ignore[attr-defined]

_LONGEST_TEMP_ROOT = 80  # bytes: a socket's whole path may have 103 on macOS and 107 on Linux
_MOST_PRESTARTED_WORKERS = 16
_PR_SET_CHILD_SUBREAPER = 36


class _LeanNode(Node):
    """A head node without the processes that only observe it."""

    def start_api_server(self, **options: Any) -> None:
        """Start no dashboard: even when switched off, it asks the cloud metadata addresses."""

    def start_raylet(self, *args: Any, **options: Any) -> None:
        # The raylet waits for the dashboard agent to report these ports; -1 means "not served".
        for name in ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port"):
            persist_port(self._session_dir, self.node_id, name, -1)
        launch = services.start_ray_process

        def launch_lean(command: list[str], *args: Any, **options: Any) -> Any:
            cpus = int(self.get_resource_and_label_spec().num_cpus)  # type: ignore[no-untyped-call]
            # Of a repeated flag the last one counts. The raylet ends 10 s after its dashboard agent
            # does: `cat` lives as long as the raylet's pipe, and `sh` absorbs the flags that it appends.
            flags = [
                "--dashboard_agent_command=/bin/sh -c cat",
                f"--num_prestart_python_workers={min(cpus + 1, _MOST_PRESTARTED_WORKERS)}",
            ]
            return launch([*command, *flags], *args, **options)

        with patch.object(services, "start_ray_process", launch_lean):
            super().start_raylet(*args, **options)


def _start_node(directory: Path) -> Node:
    settings: dict[str, Any] = {
        "enable_worker_prestart": True,
        "enable_metrics_collection": False,
        "task_events_report_interval_ms": 0,
    }
    params = RayParams(
        node_ip_address="127.0.0.1",
        temp_dir=str(directory),
        plasma_store_socket_name=str(directory / "store"),
        raylet_socket_name=str(directory / "raylet"),
        resources={"TPU": 0},  # a detected TPU is described by asking the metadata address
        no_monitor=True,
        include_log_monitor=False,  # type: ignore[arg-type]
        include_dashboard=False,
        resource_isolation_config=ResourceIsolationConfig(),
        _system_config=settings,
    )
    return _LeanNode(params, head=True, shutdown_at_exit=False, ray_init_cluster=True)


def _wait_for_release(parent: int) -> None:
    # End of file alone is not enough: a fork of the parent may hold the pipe open.
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 0.25)[0]:
        pass


def _kill_descendants() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


def main(parent: int) -> None:
    """Keep a node until the process `parent` releases it or dies."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay our descendants
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    root = tempfile.gettempdir()
    if len(os.fsencode(root)) > _LONGEST_TEMP_ROOT:
        root = "/tmp"
    with tempfile.TemporaryDirectory(prefix="fedrl-", dir=root, ignore_cleanup_errors=True) as directory:
        try:
            node = _start_node(Path(directory))
            print(node.address, file=reply, flush=True)
            _wait_for_release(parent)
        finally:
            _kill_descendants()


if __name__ == "__main__":
    main(int(sys.argv[1]))
