"""Pydantic's list of validation errors, as one message in the job file's own terms."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fedrl.algorithms.registry import SETTINGS, settings_class
from fedrl.core.settings import AlgorithmSettings, Section, types_in
from fedrl.job.hints import Key, dotted, nearest, show, suggest

_UNKNOWN_KEY = ("extra_forbidden", "invalid_key")
_EXPECTATIONS = {
    "bool": "true or false",
    "dict": "a section of keys and values",
    "float": "a number",
    "int": "a whole number",
    "list": "a list",
    "model": "a section of keys and values",
    "string": "text",
    "tuple": "a list",
}


def explain(
    failure: ValidationError, root: type[Section], data: dict[str, Any], code: str | None = None
) -> str:
    """Describe the first mistake in `data`, which `root` refused. `code` is as for `settings_class`."""
    located = [(_locate(error, data), error) for error in failure.errors()]
    # A misspelt key comes first, since it may be the reason that another one is missing.
    key, error = next((pair for pair in located if pair[1]["type"] in _UNKNOWN_KEY), located[0])
    # Each member of a union objects. The one that got furthest is the one that the writer meant.
    key, error = max((pair for pair in located if pair[0][: len(key)] == key), key=lambda pair: len(pair[0]))
    value, known = _value_at(data, key), list(_known_keys(root, data, code))

    match error["type"]:
        case "extra_forbidden" | "invalid_key":
            return _unknown_key(key, known, data)
        case "missing":
            return f"{dotted(key)} is required."
        case "unknown_algorithm":
            return _unknown_algorithm(key, value)
        case "value_error":
            return f"{dotted(key)}: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
    expected = dict.fromkeys(_expectation(other) for place, other in located if place == key)
    message = f"{dotted(key)} should be {' or '.join(expected)}, not {show(value)}."
    inner = [str(other[-1]) for other in known if other[:-1] == key]
    return f"{message} Its keys are: {', '.join(inner)}." if inner else message


def _locate(error: ErrorDetails, data: Any) -> Key:
    """The error's place in the data, without the labels that pydantic adds for a union's members."""
    names_key = error["type"] in ("missing", *_UNKNOWN_KEY)
    key: Key = ()
    for part in error["loc"][:-1] if names_key else error["loc"]:
        node = _value_at(data, key)
        if (isinstance(node, dict) and part in node) or (isinstance(node, list) and isinstance(part, int)):
            key = (*key, part)
    return (*key, error["loc"][-1]) if names_key else key


def _value_at(data: Any, key: Key) -> Any:
    for part in key:
        data = data[int(part)] if isinstance(data, list) else (data or {}).get(part)
    return data


def _expectation(error: ErrorDetails) -> str:
    kind, _, fault = error["type"].partition("_")
    if kind in _EXPECTATIONS and fault in ("type", "parsing", "from_float"):
        return _EXPECTATIONS[kind]
    if error["type"] == "string_too_short":
        return "some text"
    if error["type"] == "int_parsing_size":
        return "a whole number below 2**63"
    _, found, wanted = error["msg"].partition(" should be ")
    return wanted if found else f"valid ({error['msg']})"


def _subsection(section: type[Section], name: str, value: Any, code: str | None) -> type[Section] | None:
    """The schema of one of a section's keys: among algorithms, the one that `value` names."""
    types = types_in(section.model_fields[name].annotation)
    kind = next((kind for kind in types if isinstance(kind, type) and issubclass(kind, Section)), None)
    if kind is not AlgorithmSettings:
        return kind
    try:
        return settings_class(value.get("name") if isinstance(value, dict) else None, code)
    except ValueError:
        return None


def _known_keys(section: type[Section], data: Any, code: str | None, prefix: Key = ()) -> Iterator[Key]:
    """Every key that the schema allows in a job shaped like `data`."""
    for name in section.model_fields:
        yield (key := (*prefix, name))
        value = data.get(name) if isinstance(data, dict) else None
        if (inner := _subsection(section, name, value, code)) is None:
            continue
        if isinstance(value, list):
            for index, entry in enumerate(value):
                yield from _known_keys(inner, entry, code, (*key, index))
        elif list not in types_in(section.model_fields[name].annotation):
            yield from _known_keys(inner, value, code, key)


def _unknown_key(key: Key, known: list[Key], data: dict[str, Any]) -> str:
    parent, word = key[:-1], str(key[-1])
    siblings = [str(other[-1]) for other in known if other[:-1] == parent]
    misplaced = [other for other in known if other[-1] == word]
    owner = f" for {data['algorithm']['name']}" if parent == ("algorithm",) else ""
    problem = f"Unknown key {dotted(key)}{owner}."
    if misplaced:
        return f"{problem} Did you mean {dotted(misplaced[0])}?"
    if match := nearest(word, siblings):
        return f"{problem} Did you mean {dotted((*parent, match))}?"
    if "args" in siblings:
        return f"{problem} If it is an argument of the env, write {dotted((*parent, 'args', word))}."
    return f"{problem} The keys there are: {', '.join(siblings)}."


def _unknown_algorithm(key: Key, section: object) -> str:
    names = list(SETTINGS)
    name = section.get("name") if isinstance(section, dict) else None
    if name is None:
        return f"{dotted(key)}.name is required. The algorithms are: {', '.join(names)}."
    own = " Name a strategy of your own as module:Class." * ("." in str(name))
    return f"{dotted(key)}.name cannot be {show(name)}. {suggest(str(name), names, 'algorithms')}{own}"
