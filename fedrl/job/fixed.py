"""The part of a job that cannot change once its run has begun."""

from typing import Any

from fedrl.errors import InputError
from fedrl.job.paths import path_arguments
from fedrl.job.schema import Job


def fixed_settings(job: Job) -> dict[str, Any]:
    """By key. Paths are left out, since data may move, and so are defaults, since new keys may come."""
    data = job.model_dump(mode="json", include={"seed", "env", "agents", "algorithm"}, exclude_defaults=True)
    for args, name in path_arguments(data):
        args[name] = None
    data["seeds"] = "several" if job.seeds else None
    if job.search:  # its trials share their budgets and their seeds, and only their number may grow
        data |= job.model_dump(mode="json", include={"seeds", "search", "evaluation", "stop"})
        data |= {f"algorithm.{key}": getattr(job.algorithm, key) for key in job.algorithm.budget_keys}
        data |= {
            f"tune.{key}": value for key, value in job.tune if key not in ("trials", "seconds", "parallel")
        }
    algorithm = data.pop("algorithm")
    return data | {
        f"algorithm.{key}": algorithm[key] for key in algorithm if key not in job.algorithm.budget_keys
    }


def check_same_training(begun: dict[str, Any], job: Job) -> None:
    now = fixed_settings(job)
    for key in begun | now:
        if begun.get(key) != now.get(key) and job.search:
            raise InputError(
                f"{key} cannot change in a search that has begun. Resume takes tune.trials, tune.seconds, "
                "tune.parallel and the keys of resources. For anything else, start a new search."
            )
        if begun.get(key) != now.get(key):
            raise InputError(
                f"{key} cannot change in a run that has begun. Resume takes the budget "
                f"(algorithm.{job.algorithm.budget_keys[0]}) and the keys of resources, evaluation, "
                "checkpoint and stop. For anything else, start a new run."
            )
