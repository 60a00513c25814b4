"""The part of a job that cannot change once its run has begun."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from fedrl.algorithms.federated.settings import StrategySettings
from fedrl.errors import InputError
from fedrl.job.hints import Key, dotted
from fedrl.job.paths import is_location, path_arguments
from fedrl.job.schema import Job
from fedrl.masking import MASK, masked


def fixed_settings(job: Job) -> dict[str, Any]:
    """By key, with no secrets. Paths are left out, since data may move, and defaults, since keys may come."""
    data = job.model_dump(
        mode="json", include={"seed", "env", "agents", "algorithm", "aggregation"}, exclude_defaults=True
    )
    if ":" in job.algorithm.name:  # a user's class may change its own defaults
        usual: dict[str, Any] = {
            key: field.default for key, field in StrategySettings.model_fields.items()
        } | {"module_args": {}}
        own = job.algorithm.model_dump(mode="json")
        data["algorithm"] = {key: own[key] for key in own if own[key] != usual.get(key, ...)}
    for args, name in path_arguments(data):
        args[name] = "/" if is_location(args[name]) else json.dumps(args[name])
    if job.env.action_mask is False:  # a run that began without the key may now be asked for it
        del data["env"]["action_mask"]
    data["seeds"] = "several" if job.seeds else None
    if job.search:  # its trials share their budgets and their seeds, and only their number may grow
        data |= job.model_dump(mode="json", include={"seeds", "search", "evaluation", "stop"})
        data |= {f"algorithm.{key}": getattr(job.algorithm, key) for key in job.algorithm.budget_keys}
        data |= {
            f"tune.{key}": value for key, value in job.tune if key not in ("trials", "seconds", "parallel")
        }
    data = dict(masked(data, _digest))
    algorithm = data.pop("algorithm")
    return data | {
        f"algorithm.{key}": algorithm[key] for key in algorithm if key not in job.algorithm.budget_keys
    }


def check_same_training(begun: dict[str, Any], job: Job) -> None:
    begun = {"algorithm.exploring_starts": ..., **masked(begun, _digest)}  # which fedrl 0.1 did not have
    for args, name in path_arguments(begun):
        if args[name] is None:  # as fedrl 0.1 stored every argument that is named like a path
            args[name] = ...
    for key in _differences(begun, fixed_settings(job)):
        if job.search:
            raise InputError(
                f"{key} cannot change in a search that has begun. Resume takes tune.trials, tune.seconds, "
                "tune.parallel and the keys of resources. For anything else, start a new search."
            )
        raise InputError(
            f"{key} cannot change in a run that has begun. Resume takes the budget "
            f"(algorithm.{job.algorithm.budget_keys[0]}) and the keys of resources, evaluation, "
            "checkpoint and stop. For anything else, start a new run."
        )


def _differences(old: Any, new: Any, key: Key = ()) -> Iterator[str]:
    """The dotted keys. An Ellipsis in `old` equals anything."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if key and (name in old) != (name in new):
                yield dotted((*key, name))
            yield from _differences(old.get(name), new.get(name), (*key, name))
    elif old is not ... and old != new:
        yield dotted(key)


def _digest(secret: str) -> str:
    return MASK + sha256(secret.encode(errors="replace")).hexdigest()[:8]
