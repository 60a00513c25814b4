"""Copying a run directory to S3 while it is written, so that the copy can be resumed at every moment.

Each file is sent after those that it relies on: job.yaml, the metrics, the checkpoints (which count the
metrics' bytes), the policy and other files, the runs inside this one, and then the result. They are opened in
the opposite order, so that none is newer than what it relies on. Old files are deleted last.
"""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from fedrl.storage.directory import RunDirectory
from fedrl.storage.location import run_files
from fedrl.storage.s3 import Prefix

_LAST = ("result.json", ".origin")  # the latter marks a search's best/ as whole
_LOG = re.compile(r"(^|/)metrics\.jsonl$|\.tfevents\.")
_REPLACEABLE = re.compile(r"(^|/)checkpoints/\d+\.safetensors$|^best/")  # nothing else is ever deleted

Stamp = tuple[int, int, int]


class Mirror:
    def __init__(self, folder: Path, prefix: Prefix, before_write: Callable[[], None]) -> None:
        self._root, self._prefix, self._before_write = folder, prefix, before_write
        self._sent: dict[str, Stamp] = {}

    def pull(self) -> None:
        for name in run_files(self._prefix):
            self._prefix.download(name, self._root / name)
            self._sent[name] = _stamp((self._root / name).stat())
        for job_file in self._root.rglob("job.yaml"):
            RunDirectory(job_file.parent).metrics_file.open("ab").close()  # if only job.yaml got there

    def push(self) -> None:
        """Send what has changed. If a folder is moved meanwhile, the rest is left for the next call."""
        with suppress(FileNotFoundError):
            present = self._push(RunDirectory(self._root))
            for name in sorted(filter(_REPLACEABLE.search, self._sent.keys() - present)):
                self._before_write()
                self._prefix.delete(name)
                del self._sent[name]

    def _push(self, run: RunDirectory) -> set[str]:
        """Returns the names of all files in and below the folder."""
        with ExitStack() as stack:

            def opened(paths: Iterable[Path]) -> dict[str, BinaryIO]:
                """Files are replaced or appended to, so an open one keeps its content."""
                return {self._name(path): stack.enter_context(path.open("rb")) for path in paths}

            last = opened(run.path / name for name in _LAST if (run.path / name).exists())
            placed = {run.job_file, run.metrics_file, run.checkpoints, *(run.path / name for name in _LAST)}
            entries = [path for path in _listed(run.path) if path not in placed]
            others = opened(path for path in entries if not path.is_dir())
            checkpoints = None
            while checkpoints is None:
                with suppress(FileNotFoundError):  # a newer one has displaced it
                    checkpoints = opened(_listed(run.checkpoints) if run.checkpoints.is_dir() else ())
            first = opened([run.job_file, run.metrics_file] if run.job_file.exists() else ())

            files = first | checkpoints | others
            present = {*files, *last}
            # Logs grow all the time and can only be sent whole, so they wait for another change.
            if not all(map(_LOG.search, self._changed(files | last))):
                self._send(files)
            for folder in filter(Path.is_dir, entries):
                present |= self._push(RunDirectory(folder))
            self._send(last)
            return present

    def _send(self, files: dict[str, BinaryIO]) -> None:
        for name, stamp in self._changed(files).items():
            content = files[name].read()
            self._before_write()
            self._prefix.write(name, content)
            self._sent[name] = stamp

    def _changed(self, files: dict[str, BinaryIO]) -> dict[str, Stamp]:
        stamps = {name: _stamp(os.fstat(file.fileno())) for name, file in files.items()}
        return {name: stamp for name, stamp in stamps.items() if self._sent.get(name) != stamp}

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def _listed(folder: Path) -> list[Path]:
    """Without locks and drafts."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_mtime_ns, status.st_size
