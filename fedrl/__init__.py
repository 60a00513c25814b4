"""Federated policy gradient, DQN and exact planning on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedrl.algorithms.federated.agent import Agent as Agent
    from fedrl.algorithms.federated.agents import Agents as Agents
    from fedrl.algorithms.federated.settings import StrategySettings as StrategySettings
    from fedrl.algorithms.federated.strategies.fast_fedpg import FastFedPG as FastFedPG
    from fedrl.algorithms.federated.strategy import Strategy as Strategy
    from fedrl.algorithms.federated.strategy import at_agent as at_agent
    from fedrl.api import resume as resume
    from fedrl.api import train as train
    from fedrl.api import tune as tune
    from fedrl.core.policy import load_policy as load_policy
    from fedrl.errors import InputError as InputError
    from fedrl.errors import RunError as RunError
    from fedrl.job.schema import Job as Job
    from fedrl.reports.build import report as report
    from fedrl.results.evaluate import evaluate as evaluate
    from fedrl.results.export import export as export
    from fedrl.service.submit import submit as submit
    from fedrl.sites.join import join as join
    from fedrl.sites.serve import make_credentials as make_credentials
    from fedrl.sites.serve import serve as serve

__version__ = "0.1.0"

# Imported on first use, so that `fedrl --help` and `load_policy` pay only for what they need.
# Type checkers cannot follow that, and read the imports above.
_HOMES = {
    "Agent": "fedrl.algorithms.federated.agent",
    "Agents": "fedrl.algorithms.federated.agents",
    "FastFedPG": "fedrl.algorithms.federated.strategies.fast_fedpg",
    "Strategy": "fedrl.algorithms.federated.strategy",
    "StrategySettings": "fedrl.algorithms.federated.settings",
    "at_agent": "fedrl.algorithms.federated.strategy",
    "InputError": "fedrl.errors",
    "Job": "fedrl.job.schema",
    "RunError": "fedrl.errors",
    "evaluate": "fedrl.results.evaluate",
    "export": "fedrl.results.export",
    "join": "fedrl.sites.join",
    "make_credentials": "fedrl.sites.serve",
    "serve": "fedrl.sites.serve",
    "load_policy": "fedrl.core.policy",
    "report": "fedrl.reports.build",
    "resume": "fedrl.api",
    "submit": "fedrl.service.submit",
    "train": "fedrl.api",
    "tune": "fedrl.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedrl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
