"""Making a job's paths absolute, so that it means the same in every process and directory."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from fedrl.masking import VARIABLE
from fedrl.storage.inputs import relocated

_PATH_SUFFIXES = ("_path", "_file", "_dir")
_EXPLICIT = re.compile(r"[/~]|\.\.?(/|$)")
_SHAPED = re.compile(r"\S/\S|\.[A-Za-z]\w*$|/$")
_STORAGE = re.compile(
    r"(?<![a-z])(asset|base|cache|checkpoint|ckpt|config|csv|data|dataset|db|download|dump|export|log|model|out"
    r"|output|record|result|root|run|save|scratch|temp|tmp|trace|video|work|working)s?(?![a-z])"
)
_DIRECTION = re.compile(
    r"((north|south|east|west|up|down|left|right|forward|backward|[nsew])[-_/ ]?){1,3}|n/a", re.IGNORECASE
)
_MOVING = re.compile(r"wind|start|init|move|goal|flow|current|agent")


def path_arguments(job: dict[str, Any]) -> Iterator[tuple[Any, str | int]]:
    """Each container and key that is named like a path. What is malformed is left for validation."""
    return ((holder, key) for _, holder, key in _named_arguments(job))


def _named_arguments(job: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    agents = job.get("agents")
    for owner in [job.get("env"), *(agents if isinstance(agents, list) else [])]:
        args = owner.get("args") if isinstance(owner, dict) else None
        if isinstance(args, dict):
            yield from ((name, args, name) for name in args if _has_path_name(name))
    search = job.get("search")
    for key, dimension in search.items() if isinstance(search, dict) else ():
        kinds = dimension if isinstance(dimension, dict) else {"grid": dimension}
        values, cases = kinds.get("grid") or kinds.get("choice"), kinds.get("cases")
        if _has_path_name(key) and isinstance(values, list):
            yield from ((key.rpartition(".")[2], values, index) for index in range(len(values)))
        for case in cases.values() if isinstance(cases, dict) else ():
            names = filter(_has_path_name, case if isinstance(case, dict) else ())
            yield from ((name.rpartition(".")[2], case, name) for name in names)


def _has_path_name(key: object) -> bool:
    name = str(key).rpartition(".")[2]
    return name == "path" or name.endswith(_PATH_SUFFIXES)


def is_location(value: object) -> bool:
    """Whether the value of one of `path_arguments` says where data lies, once the job is anchored."""
    if isinstance(value, list):
        return bool(value) and all(map(is_location, value))
    return isinstance(value, str) and (value.startswith("/") or _is_elsewhere(value))


def anchor_paths(job: dict[str, Any], base: Path, texts: Collection[str] = ()) -> set[str]:
    """Read the job's relative paths from `base`, in place. Returns `texts` and others that are no paths."""
    found = set(texts)
    for name, holder, key in _named_arguments(job):
        if isinstance(value := holder[key], str) and value not in texts:
            if _is_path(name, value, base):
                holder[key] = _absolute(value, base)
            else:
                found.add(value)
    if "code" in job:
        job["code"] = _absolute(job["code"], base)
    return found


def _is_path(name: str, text: str, base: Path) -> bool:
    """`log_dir: logs` is one, and `wind_dir: north` is not. In doubt, it is one if something lies there."""
    if _EXPLICIT.match(text) or _STORAGE.search(name) or _STORAGE.fullmatch(text):
        return True
    if _DIRECTION.fullmatch(text):
        return not _MOVING.search(name) and os.path.exists(base / text)  # noqa: PTH110
    if _SHAPED.search(text) or os.path.exists(base / text):  # noqa: PTH110
        return True
    # An env may add the extension itself.
    completed = glob.iglob(glob.escape(f"{base / text}.") + "*")  # noqa: PTH207
    return any(not file.endswith((".py", ".yaml", ".yml")) for file in completed)


def _is_elsewhere(text: str) -> bool:
    return "://" in text or bool(VARIABLE.match(text))


def _absolute(value: object, base: Path) -> object:
    if not isinstance(value, str) or not value or _is_elsewhere(value):
        return value
    # Path.expanduser raises on a name such as "~draft.npz".
    path = os.path.normpath(base / os.path.expanduser(value))  # noqa: PTH111
    return relocated(path, (base, *base.parents))
