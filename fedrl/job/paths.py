"""Making a job's paths absolute, so that it means the same in every process and directory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedrl.storage.inputs import relocated

_PATH_SUFFIXES = ("_path", "_file", "_dir")


def path_arguments(job: dict[str, Any]) -> Iterator[tuple[Any, str | int]]:
    """Each container and key that holds a path. What is malformed is left for validation."""
    agents = job.get("agents")
    for owner in [job.get("env"), *(agents if isinstance(agents, list) else [])]:
        args = owner.get("args") if isinstance(owner, dict) else None
        if isinstance(args, dict):
            yield from ((args, name) for name in args if _is_path(name))
    search = job.get("search")
    for key, dimension in search.items() if isinstance(search, dict) else ():
        kinds = dimension if isinstance(dimension, dict) else {"grid": dimension}
        values, cases = kinds.get("grid") or kinds.get("choice"), kinds.get("cases")
        if _is_path(key) and isinstance(values, list):
            yield from ((values, index) for index in range(len(values)))
        for case in cases.values() if isinstance(cases, dict) else ():
            yield from ((case, name) for name in (case if isinstance(case, dict) else ()) if _is_path(name))


def _is_path(key: object) -> bool:
    name = str(key).rpartition(".")[2]
    return name == "path" or name.endswith(_PATH_SUFFIXES)


def anchor_paths(job: dict[str, Any], base: Path) -> None:
    """Read the job's relative paths from `base`, in place."""
    for args, name in path_arguments(job):
        args[name] = _absolute(args[name], base)
    if "code" in job:
        job["code"] = _absolute(job["code"], base)


def _absolute(value: object, base: Path) -> object:
    if not isinstance(value, str) or not value or "://" in value:
        return value
    # Path.expanduser raises on a name such as "~draft.npz".
    path = os.path.normpath(base / os.path.expanduser(value))  # noqa: PTH111
    return relocated(path, (base, *base.parents))
