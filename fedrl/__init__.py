"""Federated policy gradient, DQN and exact planning on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedrl.api import resume, train, tune
    from fedrl.errors import InputError, RunError
    from fedrl.job.schema import Job
    from fedrl.reports.build import report
    from fedrl.results.evaluate import evaluate
    from fedrl.results.export import export
    from fedrl.runs.policy import load_policy
    from fedrl.service.submit import submit
    from fedrl.sites.join import join
    from fedrl.sites.serve import make_credentials, serve

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Job",
    "RunError",
    "evaluate",
    "export",
    "join",
    "load_policy",
    "make_credentials",
    "report",
    "resume",
    "serve",
    "submit",
    "train",
    "tune",
]

# Imported on first use, so that `fedrl --help` and `load_policy` pay only for what they need.
_HOMES = {
    "InputError": "fedrl.errors",
    "Job": "fedrl.job.schema",
    "RunError": "fedrl.errors",
    "evaluate": "fedrl.results.evaluate",
    "export": "fedrl.results.export",
    "join": "fedrl.sites.join",
    "make_credentials": "fedrl.sites.serve",
    "serve": "fedrl.sites.serve",
    "load_policy": "fedrl.runs.policy",
    "report": "fedrl.reports.build",
    "resume": "fedrl.api",
    "submit": "fedrl.service.submit",
    "train": "fedrl.api",
    "tune": "fedrl.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedrl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
