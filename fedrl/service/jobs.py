"""One job on a cluster: starting it, watching it and stopping it."""

import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from fedrl import __version__
from fedrl.errors import InputError, Interrupted, RunError
from fedrl.runtime.environment import ONE_THREAD
from fedrl.service.client import Client, UnreachableError
from fedrl.service.order import BEGUN, DRIVER_VARIABLES, ENTRYPOINT, ORDER_FILE, Order, split_log
from fedrl.service.packages import Files, upload, upload_library

Echo = Callable[[str], object]

_STATUS = {"SUCCEEDED": "completed"}
_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_PATIENCE_SECONDS = 60  # with a cluster that was in reach, and with a job that is about to begin


class View(NamedTuple):
    """A job at one moment."""

    info: dict[str, Any]
    log: str
    answer: dict[str, Any]

    @property
    def ended(self) -> bool:
        return self.info["status"] in _ENDED

    @property
    def directory(self) -> str | None:
        found = re.search(f"^{BEGUN}(.*)\n", self.log, re.MULTILINE)
        return found[1] if found else None

    @property
    def error(self) -> str:
        """Ours if our code got to run, and else the end of Ray's."""
        lines = (self.info.get("message") or "").strip().splitlines()
        return self.answer.get("error") or "\n".join(lines[-12:])


class RemoteJob:
    def __init__(self, client: Client, job_id: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", job_id, re.ASCII):
            raise InputError(f"{job_id!r} is not a job's id. `fedrl jobs list` shows them.")
        self.client, self.id, self._path = client, job_id, f"/api/jobs/{job_id}"

    @staticmethod
    def new_id(kind: str) -> str:
        kind = re.sub(r"[^\w.-]", "-", kind, flags=re.ASCII)  # such as module:Class
        return f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"

    def start(self, order: Order, files: Files, facts: Mapping[str, str], pip: Sequence[str] = ()) -> Self:
        runtime_env: dict[str, Any] = {
            "working_dir": upload(self.client, {**files, ORDER_FILE: order.encoded()}),
            "py_modules": [upload_library(self.client)],
            "env_vars": {**ONE_THREAD, **DRIVER_VARIABLES},
        }
        if pip:
            runtime_env["pip"] = {"packages": list(pip), "pip_check": False}
        request = {
            "submission_id": self.id,
            "entrypoint": ENTRYPOINT,
            "runtime_env": runtime_env,
            "metadata": {**facts, "fedrl": __version__, "action": order.action, "out": order.out},
        }
        self.client.call("POST", "/api/jobs/", json=request)
        return self

    def info(self) -> dict[str, Any]:
        info: dict[str, Any] | None = self.client.call("GET", self._path)
        if not info or not _is_ours(info):
            raise InputError(f"{self.client.url} has no fedrl job {self.id}. `fedrl jobs list` shows them.")
        return info

    def view(self) -> View:
        info = self.info()  # first, so that the log of a job that has ended is whole
        log = self.client.call("GET", f"{self._path}/logs") or {}
        return View(info, *split_log(log.get("logs", "")))

    def views(self) -> Iterator[View]:
        """Until the job ends. A short break in the connection is sat out."""
        heard_at = time.monotonic()
        while True:
            asked_at = time.monotonic()
            try:
                view = self.view()
            except UnreachableError as error:
                if time.monotonic() - heard_at > _PATIENCE_SECONDS:
                    raise RunError(f"Lost sight of {self.id}, which may still be running. {error}") from None
                time.sleep(1)
                continue
            heard_at = time.monotonic()
            yield view
            if view.ended:
                return
            time.sleep(min(0.3 + 5 * (heard_at - asked_at), 10))  # a long log is asked for less often

    def status(self) -> dict[str, Any]:
        view = self.view()
        status = {**_row(view.info), "directory": view.directory}
        if "result" in view.answer:
            status["result"] = view.answer["result"]
        elif view.info["status"] == "FAILED":
            status["error"] = view.error
        return status

    def follow(self, echo: Echo | None = None) -> dict[str, Any]:
        """Pass on each line of the log, and then return or raise what the job itself did."""
        shown = 0
        try:
            for view in self.views():
                end = len(view.log) if view.ended else view.log.rfind("\n") + 1
                for line in view.log[shown:end].splitlines():
                    if echo and line:
                        echo(line)
                shown = max(shown, end)
        except KeyboardInterrupt:
            raise Interrupted(f"The job goes on. To end it: {self.command('stop')}") from None
        if "result" in view.answer:
            return {"job_id": self.id, **view.answer["result"], "directory": view.directory}
        if view.info["status"] == "STOPPED" or view.info.get("driver_exit_code") == 130:
            raise Interrupted(f"The job was stopped. Go on with: {self.command('resume')}")
        failure = InputError if view.info.get("driver_exit_code") == 2 else RunError
        raise failure(f"{self.id} failed on the cluster. {view.error}")

    def stop(self) -> None:
        """Returns when the job has saved its checkpoint and ended."""
        deadline, asked = time.monotonic() + _PATIENCE_SECONDS, False
        for view in self.views():
            # A job that is stopped before it has begun leaves no run to resume.
            if not (asked or view.ended) and (view.directory or time.monotonic() > deadline):
                self.ask_to_stop()
                asked = True

    def ask_to_stop(self) -> None:
        self.client.call("POST", f"{self._path}/stop")

    def resumed(self, overrides: Sequence[str] = ()) -> "RemoteJob":
        """A new job that goes on with this one's run."""
        info = self.info()
        facts = info["metadata"]
        for other in _all(self.client):
            if other["metadata"]["out"] == facts["out"] and other["status"] not in _ENDED:
                raise InputError(f"This run is under way, as {other['submission_id']}.")
        pip = (info["runtime_env"].get("pip") or {}).get("packages", [])
        job = RemoteJob(self.client, self.new_id(facts["algorithm"]))
        return job.start(Order("resume", facts["out"], list(overrides)), {}, facts, pip)

    def command(self, verb: str) -> str:
        return f"fedrl jobs {verb} {self.id} --address {self.client.url}"


def list_jobs(client: Client) -> list[dict[str, Any]]:
    """The oldest first."""
    return [_row(info) for info in sorted(_all(client), key=lambda info: info["start_time"])]


def _all(client: Client) -> list[dict[str, Any]]:
    infos = client.call("GET", "/api/jobs/")
    return [info for info in infos if _is_ours(info) and info["metadata"]["action"] != "pack"]


def _is_ours(info: Mapping[str, Any]) -> bool:
    return bool(info.get("submission_id")) and {"fedrl", "action", "out"} <= set(info.get("metadata") or ())


def _row(info: Mapping[str, Any]) -> dict[str, Any]:
    started = info["start_time"] / 1000
    ended = (info.get("end_time") or 0) / 1000 or time.time()
    return {
        "job_id": info["submission_id"],
        "status": _STATUS.get(info["status"], info["status"].lower()),
        "algorithm": info["metadata"].get("algorithm"),
        "env": info["metadata"].get("env"),
        "submitted": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
        "seconds": round(max(ended - started, 0), 1),
    }
