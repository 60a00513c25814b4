"""The agent's file in an RLlib checkpoint, on any file system that pyarrow knows."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyarrow import fs

from fedrl.algorithms.dqn.agent import DQNAgent
from fedrl.core.spaces import check_spaces
from fedrl.errors import InputError
from fedrl.storage import archive
from fedrl.storage.s3 import Prefix

_FILE, _KIND = "agent.safetensors", "DQN agent"
_STRUCTURE = {"hidden", "activation", "module", "dueling", "buffer_size", "prioritized", "her"}


def located(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    """The file system of a path or a URI, and the path within it."""
    if filesystem is not None:
        return filesystem, str(path)
    if str(path).startswith("s3://"):  # pyarrow's own reading would ask Amazon for the bucket's region
        prefix = Prefix(str(path))
        return prefix.filesystem, prefix.path
    if "://" in str(path):
        return fs.FileSystem.from_uri(str(path))  # type: ignore[no-any-return]
    return fs.LocalFileSystem(), str(Path(path).expanduser().absolute())


def write(filesystem: Any, directory: str, state: dict[str, Any]) -> None:
    if isinstance(filesystem, fs.LocalFileSystem):
        return archive.save(Path(directory, _FILE), _KIND, state)
    with TemporaryDirectory() as local:
        archive.save(Path(local, _FILE), _KIND, state)
        fs.copy_files(f"{local}/{_FILE}", f"{directory}/{_FILE}", destination_filesystem=filesystem)


def read(filesystem: Any, directory: str) -> Any:
    if filesystem.get_file_info(f"{directory}/{_FILE}").type != fs.FileType.File:
        raise InputError(f"{directory} is no checkpoint of FastDQN: it has no {_FILE}.")
    if isinstance(filesystem, fs.LocalFileSystem):
        return archive.load(Path(directory, _FILE), _KIND)
    with TemporaryDirectory() as local:
        fs.copy_files(f"{directory}/{_FILE}", f"{local}/{_FILE}", source_filesystem=filesystem)
        return archive.load(Path(local, _FILE), _KIND)


def structure(agent: DQNAgent) -> dict[str, Any]:
    """The spaces and the settings that decide what the state holds."""
    return {
        "the env": f"one of {agent.runner.spaces}",
        **agent.settings.model_dump(include=_STRUCTURE),
        "target_every > 0": agent.settings.target_every > 0,
    }


def check_structure(saved: dict[str, Any], agent: DQNAgent) -> None:
    check_spaces(
        agent.runner.spaces, "This env", saved["the env"].removeprefix("one of "), "the checkpoint's"
    )
    for key, value in structure(agent).items():
        if key != "the env" and saved[key] != value:
            raise InputError(f"This checkpoint does not fit: {key} is {saved[key]} there, and {value} here.")
