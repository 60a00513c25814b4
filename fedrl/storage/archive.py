"""Nested JSON values and arrays in one safetensors file, with a version and a checksum, and no pickle."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from fedrl.errors import InputError
from fedrl.storage.atomic import replacing

FORMAT = 2
MAX_DEPTH = 64


class DamagedError(InputError):
    """The file is torn, altered, or not one of ours."""


def save(path: Path, kind: str, content: Any) -> None:
    arrays: dict[str, NDArray[Any]] = {}

    def set_aside(node: Any, name: str) -> Any:
        if isinstance(node, dict):
            return {key: set_aside(child, f"{name}/{key}") for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [set_aside(child, f"{name}/{index}") for index, child in enumerate(node)]
        if isinstance(node, np.ndarray):
            arrays[name] = np.asarray(node, order="C")
            return {"$array": name}
        return node.item() if isinstance(node, np.generic) else node

    outline = set_aside(content, kind)
    header = {"kind": kind, "format": FORMAT, "checksum": _checksum(outline, arrays), "content": outline}
    with replacing(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(arrays, draft, metadata={"fedrl": json.dumps(header)})
        except SafetensorError as error:
            number = re.search(r"os error (\d+)", str(error))
            if number is None:
                raise OSError(f"Cannot write {path}: {error}") from error
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error
        draft.chmod(mode)  # safetensors makes its files private, whatever the umask


def load(path: Path, kind: str) -> Any:
    try:
        with safe_open(path, framework="numpy") as stored:
            text = stored.metadata()["fedrl"]
            header = json.loads(text)
            found, version, checksum = header["kind"], int(header["format"]), header["checksum"]
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged, or is not a fedrl {kind}.") from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer fedrl. This one reads up to {FORMAT}.")
    if _too_deep(header):
        raise DamagedError(f"{path} is nested more than {MAX_DEPTH} levels deep.")
    if found != kind or checksum != _checksum(header.get("content"), arrays):
        raise DamagedError(f"{path} is damaged, or is not a fedrl {kind}.")
    return json.loads(text, object_hook=lambda node: arrays.get(node.get("$array"), node))["content"]


def _too_deep(header: Any) -> bool:
    level = [header]
    for _ in range(MAX_DEPTH):
        inner = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for children in inner for child in children if isinstance(child, dict | list)]
    return bool(level)


def _checksum(outline: Any, arrays: dict[str, NDArray[Any]]) -> int:
    checksum = zlib.crc32(json.dumps(outline).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum
