"""A Ray node without the processes that only observe it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from subprocess import list2cmdline
from typing import Any

import ray
from ray._private import ray_constants, services, utils
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.resource_isolation_config import ResourceIsolationConfig
from ray._raylet import persist_port  # type: ignore[attr-defined]

from fedrl.runtime import environment
from fedrl.runtime.private import overridden
from fedrl.runtime.supervisor import NodePlan, Started

_MOST_PRESTARTED_WORKERS = 16
_REGISTRATION_SECONDS = 5
_AGENT_FLAG = "--dashboard_agent_command="
_JOBS_ONLY = ["-P", "-m", "fedrl.runtime.jobs_server"]

# A dead node is noticed in about 3 s and a silent one in 9 s. Ray's defaults take 15 s and 65 s.
_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 1000,
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 2000,
    "health_check_failure_threshold": 3,
}


class LeanNode(Node):
    """Starts when it is made, and keeps its logs and sockets in `directory`."""

    def __init__(self, plan: NodePlan, directory: Path) -> None:
        self._plan, self._directory = plan, directory
        settings: dict[str, Any] = {
            "enable_worker_prestart": plan.embedded,  # on a cluster, each job needs workers of its own
            "enable_metrics_collection": False,
            "task_events_report_interval_ms": 0,
            **({} if plan.embedded else _HEALTH_CHECKS),
        }
        params = RayParams(
            gcs_address=plan.head,
            gcs_server_port=plan.port,
            node_ip_address=plan.ip,
            num_cpus=plan.cpus,
            temp_dir=str(directory),
            session_name=None if plan.head else "session",  # short, since it is in a socket's path
            plasma_store_socket_name=str(directory / "store"),
            raylet_socket_name=str(directory / "raylet"),
            resources={"TPU": 0},  # a detected TPU is described by asking the metadata address
            no_monitor=True,
            include_log_monitor=False,  # type: ignore[arg-type]
            include_dashboard=plan.jobs_port is not None,
            dashboard_host=plan.ip,
            dashboard_port=plan.jobs_port,  # type: ignore[arg-type]
            dashboard_agent_listen_port=0,
            resource_isolation_config=ResourceIsolationConfig(),
            _system_config={} if plan.head else settings,
        )
        super().__init__(params, head=not plan.head, shutdown_at_exit=False, ray_init_cluster=plan.embedded)
        if not plan.embedded:  # else a submitted job joins whichever cluster it finds on this machine
            utils.write_ray_address(self.address, str(directory))
        if plan.jobs_port is not None:  # the work of a dashboard module that is left out
            key, namespace = ray_constants.KV_HEAD_NODE_ID_KEY, ray_constants.KV_NAMESPACE_JOB
            client = self.get_gcs_client()  # type: ignore[no-untyped-call]
            client.internal_kv_put(key, self.node_id.encode(), True, namespace)

    @property
    def alive(self) -> bool:
        return bool(self.remaining_processes_alive())  # type: ignore[no-untyped-call]

    def report(self) -> Started:
        jobs_url = None if self._plan.jobs_port is None else f"http://{self.webui_url}"
        return Started(self.address, jobs_url, self.node_id, self._logs_dir)

    def start_api_server(self, **options: Any) -> None:
        """The stock dashboard asks the cloud metadata addresses, even when it is switched off."""
        if self._plan.jobs_port is None:
            return
        home = self._directory
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # a second guard against that look-up
        with (
            environment.exported({"HOME": str(home), "DASHBOARD_METRIC_PORT": "0"}),
            _launching(_jobs_only),
        ):
            super().start_api_server(**options)

    def start_raylet(self, *args: Any, **options: Any) -> None:
        if self._plan.jobs_port is None:
            # The raylet waits for the dashboard agent to report these ports; -1 means "not served".
            for name in ("metrics_agent_port", "dashboard_agent_listen_port"):
                persist_port(self._session_dir, self.node_id, name, -1)
        persist_port(self._session_dir, self.node_id, "metrics_export_port", -1)
        # Ray would import the whole dashboard, to see whether it can.
        with (
            _launching(self._lean_raylet),
            overridden(utils, get_dashboard_dependency_error=lambda: None),
        ):
            super().start_raylet(*args, **options)
        self._await_registration()

    def _await_registration(self) -> None:
        """Ray looks next, and then only once a second. It is left to report a raylet that never comes."""
        client = self.get_gcs_client()  # type: ignore[no-untyped-call]
        deadline = time.monotonic() + _REGISTRATION_SECONDS
        while self.alive and time.monotonic() < deadline:
            if any(node.hex() == self.node_id for node in client.get_all_node_info()):
                return
            time.sleep(0.01)

    def _lean_raylet(self, command: list[str]) -> list[str]:
        cpus = int(self.get_resource_and_label_spec().num_cpus)  # type: ignore[no-untyped-call]
        prestarted = min(cpus + 1, _MOST_PRESTARTED_WORKERS) if self._plan.embedded else 0
        if self._plan.jobs_port is None:
            # The raylet ends 10 s after its dashboard agent does: `cat` lives as long as the raylet's
            # pipe, and `sh` absorbs the flags that it appends.
            agent = f"{_AGENT_FLAG}/bin/sh -c cat"
        else:
            script = str(Path(ray.__file__).with_name("dashboard") / "agent.py")
            stock = next(flag for flag in command if flag.startswith(_AGENT_FLAG))
            agent = stock.replace(list2cmdline([script]), list2cmdline([*_JOBS_ONLY, script]))
        # Of a repeated flag the last one counts.
        return [*command, agent, f"--num_prestart_python_workers={prestarted}"]


def _jobs_only(command: list[str]) -> list[str]:
    script = next(index for index, word in enumerate(command) if word.endswith("dashboard.py"))
    return [*command[:script], *_JOBS_ONLY, *command[script:]]


def _launching(rewrite: Callable[[list[str]], list[str]]) -> AbstractContextManager[Any]:
    """Rewrite the command of each process that Ray starts inside the block."""
    launch = services.start_ray_process

    def rewritten(command: list[str], *args: Any, **options: Any) -> Any:
        return launch(rewrite(command), *args, **options)

    return overridden(services, start_ray_process=rewritten)
