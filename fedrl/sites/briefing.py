"""The settings that a server sends its sites. They name no code, and a site validates them as a job."""

import json
from collections.abc import Iterator
from hashlib import sha256
from types import NoneType, UnionType
from typing import Any

from fedrl.algorithms.federated.policies import PolicyClass
from fedrl.algorithms.federated.specs import ProblemSpec
from fedrl.algorithms.registry import STRATEGIES, strategy_class
from fedrl.core.sections import AgentSpec
from fedrl.core.settings import AlgorithmSettings, types_in
from fedrl.errors import InputError
from fedrl.job.hints import show
from fedrl.job.load import load_job
from fedrl.job.schema import Job

UNNAMED = "server:Choice"
"""Stands for the algorithm of a site whose job names none."""
_SECTIONS = {"seed", "stop", "evaluation", "aggregation"}
_OF_AN_AGENT = {"weight", "local_steps"}
_SITES_CHOICE = {"module", "module_args", "device"}
_HARMLESS = (int, float, bool, list, tuple, NoneType, UnionType)


def briefing(policies: PolicyClass, spec: AgentSpec) -> str:
    settings, problem = policies.settings, policies.problem
    algorithm = settings.model_dump(mode="json", exclude=_text_keys(type(settings)))
    told = {
        **policies.setup.model_dump(mode="json", include=_SECTIONS),
        "algorithm": algorithm | ({"name": settings.name} if settings.name in STRATEGIES else {}),
        "agent": spec.model_dump(include=_OF_AN_AGENT),
        "digests": {key: _digest(value) for key, value in _private_values(settings).items()},
    }
    return json.dumps(
        {**told, "models": problem.mask is not None, "shared_dynamics": problem.shared_dynamics}
    )


def briefed(text: str, own: Job, spec: AgentSpec, problem: ProblemSpec) -> tuple[Job, ProblemSpec]:
    """The job that a site runs. Whatever its `own` job sets must be what the server has, or is refused."""
    told = json.loads(text)
    given = own.model_dump(mode="json", include={*_SECTIONS, "algorithm"}, exclude_unset=True)
    name = told["algorithm"].get("name") if own.algorithm.name == UNNAMED else own.algorithm.name
    if name not in STRATEGIES and own.algorithm.name == UNNAMED:
        raise InputError("The server runs a strategy of its own. Name your copy of it in algorithm.name.")
    _check_digests(told, {"name": name.rpartition(":")[2]})
    text_keys = _text_keys(strategy_class(name, own.code).Settings)
    sent = {key: value for key, value in told["algorithm"].items() if key not in text_keys}
    stated = {key: value for key, value in given["algorithm"].items() if value is not None} | {"name": name}
    _check_digests(told, {"module": "module" in stated})
    local = {**own.model_dump(include={"env", "code"}), "agents": [spec.model_dump()]}
    mine = load_job({**local, "algorithm": sent | stated}, imports=True).algorithm
    _check_digests(told, _private_values(mine))

    given["algorithm"] = mine.model_dump(mode="json", include=stated.keys() - text_keys)
    given["agent"] = spec.model_dump(include=_OF_AN_AGENT, exclude_unset=True)
    for key, ours, theirs in _compared(given, told):
        if ours != theirs and not (key == "algorithm.rounds" and theirs <= ours):
            raise InputError(
                f"This site's job has {key}: {show(ours)}, and the server's has {show(theirs)}. "
                "The server decides it: remove the key here, or agree on it."
            )
    algorithm = sent | mine.model_dump(include=text_keys)
    if algorithm.get("hidden") is None and "module" not in stated:
        algorithm["device"] = "cpu"  # a table has no use for a GPU
    local["agents"][0] |= {key: told["agent"][key] for key in _OF_AN_AGENT}
    job = load_job({**local, **{key: told[key] for key in _SECTIONS}, "algorithm": algorithm}, imports=True)
    if told["models"] and problem.mask is None:
        raise InputError("The federation trains on finite models, and this site's env has none.")
    return job, ProblemSpec(problem.spaces, problem.mask if told["models"] else None, told["shared_dynamics"])


def _text_keys(settings: type[AlgorithmSettings]) -> set[str]:
    """Those that could hold more than numbers, flags and fixed choices."""
    return {
        key
        for key, field in settings.model_fields.items()
        if any(isinstance(kind, type) and kind not in _HARMLESS for kind in types_in(field.annotation))
    }


def _private_values(settings: AlgorithmSettings) -> dict[str, Any]:
    """Of these, only digests are sent. Each party has its own copy of the code, wherever it likes."""
    values = settings.model_dump(mode="json", include=_text_keys(type(settings)) - _SITES_CHOICE)
    return values | {"name": settings.name.rpartition(":")[2], "module": bool(dict(settings)["module"])}


def _digest(value: Any) -> int:
    return int.from_bytes(sha256(json.dumps(value, sort_keys=True).encode()).digest()[:4])


def _check_digests(told: dict[str, Any], values: dict[str, Any]) -> None:
    for key, value in values.items():
        if told["digests"].get(key) != _digest(value):
            raise InputError(
                f"algorithm.{key} must be here what it is at the server, which does not send it."
            )


def _compared(
    ours: dict[str, Any], theirs: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    for key, value in ours.items():
        if isinstance(value, dict):
            yield from _compared(value, theirs.get(key) or {}, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value, theirs.get(key)
