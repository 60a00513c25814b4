"""A run directory as the cluster's head sees it: on its disk, or in object storage."""

import os
import posixpath
import tarfile
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs

from fedrl.errors import InputError
from fedrl.service.order import JOB_FILE
from fedrl.storage.inputs import INPUTS_PREFIX
from fedrl.storage.location import LEASE, locate, put_file


class StoredRun:
    def __init__(self, out: str) -> None:
        if "://" not in out and not out.startswith(("/", "~")):
            out = f"{(os.environ.get('FEDRL_RUNS') or '~/fedrl-runs').rstrip('/')}/{posixpath.normpath(out)}"
        place = locate(out)
        if isinstance(place, Path):
            self.location = str(Path.home() / place)  # never below the working directory, which Ray deletes
            self._filesystem, self._path = fs.LocalFileSystem(), self.location
        else:
            self.location, self._filesystem, self._path = place.uri, place.filesystem, place.path

    def require(self) -> None:
        if self._filesystem.get_file_info(f"{self._path}/{JOB_FILE}").type != fs.FileType.File:
            raise InputError(f"There is no run at {self.location}: it has not begun, or has been removed.")

    def keep(self, inputs: Path) -> None:
        """Copy a job's inputs into its run."""
        for file in filter(Path.is_file, inputs.rglob("*")):
            if "__pycache__" not in file.relative_to(inputs).parts:
                name = file.relative_to(inputs.parent)
                if isinstance(self._filesystem, fs.LocalFileSystem):
                    (self._path / name).parent.mkdir(parents=True, exist_ok=True)
                put_file(self.location, name.as_posix(), file.read_bytes())

    def drop_inputs(self) -> None:
        """Of a run that could not begin."""
        with suppress(OSError):
            for entry in self._filesystem.get_file_info(fs.FileSelector(self._path)):
                if entry.base_name.startswith(INPUTS_PREFIX):
                    self._filesystem.delete_dir(entry.path)

    def fetch_inputs(self, folder: Path) -> None:
        for name in self._names():
            if name.startswith(INPUTS_PREFIX):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(f"{self._path}/{name}", folder / name, source_filesystem=self._filesystem)

    def pack(self, archive: BinaryIO) -> None:
        """By name, so that in a run that is being written, metrics are no older than checkpoints."""
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name in self._names():
                with (
                    suppress(FileNotFoundError),
                    self._filesystem.open_input_file(f"{self._path}/{name}") as file,
                ):
                    member = tarfile.TarInfo(name)
                    member.size = file.size()
                    tar.addfile(member, file)

    def _names(self) -> list[str]:
        entries = self._filesystem.get_file_info(fs.FileSelector(self._path, recursive=True))
        names = (entry.path.removeprefix(f"{self._path}/") for entry in entries if entry.is_file)
        return sorted(name for name in names if not any(map(_is_transient, name.split("/"))))


def _is_transient(name: str) -> bool:
    return name in (".lock", "..", "__pycache__") or name.startswith(LEASE) or fnmatch(name, ".*.draft")
