"""What a client asks of a cluster, and how the answer comes back in the job's log."""

import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

ORDER_FILE = "order.json"
JOB_FILE = "job.yaml"
BEGUN = "Run directory: "
"""Begins the first line of a job that can be stopped without loss."""
_ANSWER = "fedrl-answer: "

# A shell reads the entrypoint, so it is a constant. All else is in the order file.
ENTRYPOINT = 'exec "${FEDRL_PYTHON:-python}" -m fedrl jobs carry-out'
DRIVER_VARIABLES = {
    "RAY_JOB_STOP_WAIT_TIME_S": "300",  # from SIGTERM to the kill, for a last checkpoint
    "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": f"{__name__}.name_interpreter",
}


def name_interpreter() -> None:
    """Runs in the Ray worker that starts the entrypoint. The `python` on its PATH may be another one."""
    os.environ["FEDRL_PYTHON"] = sys.executable


@dataclass(frozen=True)
class Order:
    action: Literal["begin", "resume", "pack"]
    out: str
    """The run directory: a URI, an absolute path, or a path below the cluster's own place for runs."""
    overrides: list[str] = field(default_factory=list)

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / ORDER_FILE).read_bytes()))


def answer(**fields: Any) -> None:
    print(f"\n{_ANSWER}{json.dumps(fields)}", flush=True)


def split_log(log: str) -> tuple[str, dict[str, Any]]:
    """The log up to its answer, and the answer, which is empty until it is whole."""
    text, _, rest = log.partition(f"\n{_ANSWER}")
    line, whole, _ = rest.partition("\n")
    return text, json.loads(line) if whole else {}
