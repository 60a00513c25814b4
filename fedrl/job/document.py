"""Between YAML 1.2 text and plain data: dicts, lists, strings, numbers, booleans and None."""

import io
import os
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from fedrl.errors import InputError
from fedrl.job.hints import Key, dotted

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000

_TOO_LARGE = f"The job is larger than the limit of {MAX_BYTES >> 20} MiB. Keep data in files of its own."
_TOO_DEEP = f"The job is nested deeper than the limit of {MAX_DEPTH} levels."
_TOO_MANY = f"The job holds more than the limit of {MAX_VALUES:,} values, counting each use of an alias."


class _CoreConstructor(SafeConstructor):
    """YAML 1.2 has no dates, so `2024-01-31` is text."""


for _tag in ("timestamp", "value"):
    _CoreConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def parse(text: str | bytes) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _CoreConstructor
    yaml.max_depth = MAX_DEPTH + 1
    yaml.composer.warn_double_anchors = False
    try:
        root = yaml.compose(text)
        if root is None:
            return None
        _check_nodes(root, (), count(1))
        return plain(yaml.constructor.construct_document(root))
    except InputError:
        raise
    except MaxDepthExceededError:
        raise InputError(_TOO_DEEP) from None
    except ReaderError as error:
        raise InputError(f"Not UTF-8 text: {error.reason} at position {error.position}.") from None
    except MarkedYAMLError as error:
        raise InputError(_syntax_message(error)) from None
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError) as error:
        # ruamel lets these through for a scalar that does not fit its tag, or an unknown %YAML version.
        raise InputError(f"Bad YAML: {error}.") from None


def _syntax_message(error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    cause = ", ".join(filter(None, [error.context, error.problem]))
    message = f"Bad YAML at line {mark.line + 1}, column {mark.column + 1}: {cause}."
    if "\u00a0" in mark.buffer:
        return f"{message} The text has no-break spaces, which YAML does not take for spaces."
    return message


def _check_nodes(node: Node, key: Key, seen: "count[int]") -> None:
    """Refuse repeated keys and alias bombs, before anything is built from them."""
    _check_limits(key, seen)
    if isinstance(node, SequenceNode):
        for index, child in enumerate(node.value):
            _check_nodes(child, (*key, index), seen)
    elif isinstance(node, MappingNode):
        lines: dict[str, int] = {}
        for label, child in node.value:
            name, line = label.value, label.start_mark.line + 1
            if not isinstance(label, ScalarNode):
                raise InputError(f"The key on line {line} should be a name, not a list or a section.")
            if name in lines:
                raise InputError(f"{dotted((*key, name))} is given twice, on lines {lines[name]} and {line}.")
            lines[name] = line
            _check_nodes(child, (*key, name), seen)


def _check_limits(key: Key, seen: "count[int]") -> None:
    if len(key) > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if next(seen) > MAX_VALUES:
        raise InputError(_TOO_MANY)


def plain(data: object) -> Any:
    """A deep copy that shares nothing with the original, and holds only what a job file can."""
    return _plain(data, (), count(1))


def _plain(value: object, key: Key, seen: "count[int]") -> Any:
    _check_limits(key, seen)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    match value:
        case None | bool():
            return value
        case str():
            return str.__str__(value)  # str() would give the name of an enum member, not its value
        case int():
            return int(value)
        case float():
            return float(value)
        case os.PathLike():
            return os.fsdecode(value)
        case list() | tuple():
            return [_plain(item, (*key, index), seen) for index, item in enumerate(value)]
        case Mapping() | BaseModel():
            return {_label(name, key): _plain(item, (*key, name), seen) for name, item in dict(value).items()}
    raise InputError(
        f"{dotted(key)} is of type {type(value).__name__}, which a job file cannot store. "
        "Use numbers, text, booleans, lists and dicts."
    )


def _label(name: object, key: Key) -> Any:
    if not isinstance(name, str | int | float | np.number):
        raise InputError(f"{dotted(key)} has the key {name!r}, but keys should be text or numbers.")
    return plain(name)


def render(data: object) -> str:
    """YAML that `parse` reads back as `plain(data)`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = MAX_BYTES
    stream = io.StringIO()
    yaml.dump(plain(data), stream)
    text = stream.getvalue()
    if len(text.encode()) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    return text
