"""`key=value` changes to a job: a dotted key, and a YAML value."""

import re
from collections.abc import Sequence
from typing import Any

from fedrl.errors import InputError
from fedrl.job.document import parse
from fedrl.job.hints import dotted, show

_OVERRIDE = re.compile(r"([\w-]+(?:\.[\w-]+)*)=(.*)", re.DOTALL)


def is_override(text: str) -> bool:
    return _OVERRIDE.fullmatch(text) is not None


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """The value for each dotted key, in the order given."""
    if isinstance(overrides, str):
        raise InputError(f"Overrides should be a list of strings, such as [{overrides!r}].")
    values: dict[str, Any] = {}
    for override in overrides:
        match = _OVERRIDE.fullmatch(override)
        if match is None:
            raise InputError(f"{override!r} is not an override. Write key=value, such as algorithm.lr=0.1.")
        key, text = match.groups()
        for earlier in values:
            if f"{earlier}.".startswith(f"{key}."):
                raise InputError(f"{earlier} is given twice in the overrides: {key} would replace it.")
        try:
            values[key] = parse(text)
        except InputError as error:
            raise InputError(f"In the override of {key}: {error}") from None
    return values


def assign(job: dict[str, Any], key: str, value: object) -> None:
    """Set a dotted key in place, and make the sections on the way to it."""
    parts = tuple(key.split("."))
    node: Any = job
    for depth in range(len(parts) - 1):
        slot = _slot(node, parts, depth)
        child = node[slot] if isinstance(node, list) else node.get(slot)
        if child is None and (parts[0] == "search" or not parts[depth + 1].isdecimal()):
            child = node[slot] = {}
        node = child
    node[_slot(node, parts, len(parts) - 1)] = value


def _slot(node: object, parts: tuple[str, ...], depth: int) -> Any:
    """The dict key or list index that `parts[depth]` stands for in `node`."""
    part = parts[depth]
    if isinstance(node, dict):
        return next((name for name in node if str(name) == part), part)
    refusal = f"Cannot set {dotted(parts)}: {dotted(parts[:depth])} is"
    if not isinstance(node, list):
        needed = "a list" if part.isdecimal() else "a section"
        raise InputError(f"{refusal} {show(node)}, not {needed}.")
    if not part.isdecimal() or int(part) >= len(node):
        raise InputError(f"{refusal} a list of {len(node)}, with entries numbered from 0.")
    return int(part)
