"""The run directory: its files, and the lock that gives it one writer."""

import json
import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from fedrl.errors import InputError
from fedrl.masking import masked_messages
from fedrl.storage import archive
from fedrl.storage.atomic import draft_of, write_text

log = logging.getLogger("fedrl")

Metrics = dict[str, Any]
"""JSON values."""
State = dict[str, Any]
"""JSON values and NumPy arrays, nested in any way."""

FORMAT = 1
POLICY_FILE = "policy.safetensors"
SITES_FILE = "sites.binpb"
"""Marks a run of `fedrl serve`, and holds the spaces that its sites agreed on."""
SITE_FILE = "site.id"
"""Marks a run of `fedrl join`, and holds a hash of the site's token."""
_LOCK = ".lock"


def default_path(algorithm: str) -> Path:
    name = algorithm.rpartition(":")[2]
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


class Result(dict[str, Any]):
    """The content of result.json. Its keys are attributes too."""

    directory: Path | str
    """A str is an s3:// address."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"This result has no {key!r}.") from None


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.location: Path | str = self.path
        """Where the user finds the run: `path`, or the address to which that is uploaded."""
        self.check_uploads: Callable[[], None] = lambda: None
        """Raises RunError once uploading to that address has failed."""
        self.job_file = self.path / "job.yaml"
        self.policy_file = self.path / POLICY_FILE
        self.metrics_file = self.path / "metrics.jsonl"
        self.result_file = self.path / "result.json"
        self.checkpoints = self.path / "checkpoints"
        self._sources_file = self.path / "sources.json"

    @classmethod
    @contextmanager
    def create(cls, path: Path) -> Iterator[Self]:
        """Claim a new or empty directory. If nothing gets written, it is left as it was found."""
        run = cls(path)
        run._refuse_occupied()
        made = [folder for folder in (run.path, *run.path.parents) if not folder.exists()]
        try:
            with run._locked():
                run._refuse_occupied()
                try:
                    yield run
                finally:
                    if not run.job_file.exists():
                        for file in run._preliminaries():
                            file.unlink(missing_ok=True)
        finally:
            with suppress(OSError):
                for folder in made:
                    folder.rmdir()

    @classmethod
    @contextmanager
    def reopen(cls, path: Path) -> Iterator[Self]:
        run = cls(path)
        run.require_run(str(path))
        if link := next((entry for entry in run.path.rglob("*") if entry.is_symlink()), None):
            raise InputError(
                f"{link} is a link, and the run would write through it. Put a copy in its place."
            )
        with run._locked():
            yield run

    @classmethod
    def claim(cls, path: Path) -> AbstractContextManager[Self]:
        """Reopen the run that is there, or else create one."""
        return cls.reopen(path) if cls(path).job_file.exists() else cls.create(path)

    def require_run(self, name: str) -> None:
        if not (self.job_file.is_file() and self.metrics_file.is_file()):
            raise InputError(f"{name} is not a run directory: it needs a job.yaml and a metrics.jsonl.")

    def _preliminaries(self) -> set[Path]:
        """The files that come before job.yaml, and are all that a run killed by then has left."""
        empty = self.metrics_file.is_file() and not self.metrics_file.stat().st_size
        return {self.path / _LOCK, draft_of(self.job_file), *([self.metrics_file] if empty else [])}

    def _refuse_occupied(self) -> None:
        if self.path.is_file() or (self.path.is_dir() and set(self.path.iterdir()) - self._preliminaries()):
            hint = ", or go on with that run by `fedrl resume`" if self.metrics_file.exists() else ""
            raise InputError(f"{self.path} is occupied. Choose another directory{hint}.")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another process is writing to {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def begin(self, job_text: str, metrics_bytes: int) -> bool:
        """Record the job, and cut the metrics back to the checkpoint. Returns whether they reach that far."""
        for pattern in (".*.draft", ".tmp*"):  # what a kill in mid-checkpoint has left
            for torn in self.checkpoints.glob(pattern):
                torn.unlink()
        with self.metrics_file.open("a+b") as metrics:
            kept = 0
            if metrics.tell():
                with mmap(metrics.fileno(), 0, access=ACCESS_READ) as rows:
                    kept = rows.rfind(b"\n", 0, metrics_bytes) + 1
            metrics.truncate(kept)
        if kept < metrics_bytes:
            log.warning(
                "%s has lost its end. It keeps its whole rows, and will have a gap.", self.metrics_file
            )
        write_text(self.job_file, job_text)
        return kept == metrics_bytes

    def keep_copy(self, name: str) -> None:
        """Of the policy, the metrics and the result, in a folder of this name."""
        (self.path / name).mkdir(exist_ok=True)
        for file in filter(Path.exists, (self.policy_file, self.metrics_file, self.result_file)):
            shutil.copy(file, self.path / name)
        log.warning("The run goes back from its last result, which is kept in %s/%s.", self.location, name)

    def read_sources(self) -> Metrics:
        return _read(self._sources_file)

    def note_sources(self, checksums: dict[str, int], trained: bool, fingerprint: int = 0) -> None:
        """Record the files that the job reads. If it has `trained` on others, all later results say so.

        A file that has only moved has not changed.
        """
        stored = self.read_sources() if trained else {}
        before = stored.get("files", checksums)
        changed = set()
        for these, those in ((checksums, before), (before, checksums)):
            known = set(those.values())
            changed |= {
                name for name, crc in these.items() if those.get(name, crc) != crc or crc not in known
            }
        if changed:
            log.warning(
                "%s changed since %s was last trained.", ", ".join(sorted(changed)[:10]), self.location
            )
        changed.update(stored.get("changed_files", []))
        if checksums or fingerprint or self._sources_file.exists():
            sources = {"files": checksums, "fingerprint": fingerprint, "changed_files": sorted(changed)}
            write_text(self._sources_file, _json(sources, indent=2) + "\n")

    def append_metrics(self, rows: list[Metrics]) -> None:
        with self.metrics_file.open("ab") as metrics:
            metrics.write("".join(_json(row) + "\n" for row in rows).encode())

    def read_metrics(self) -> list[Metrics]:
        """Without a last line that a crash has torn."""
        return [json.loads(line) for line in self.metrics_file.read_bytes().split(b"\n")[:-1]]

    def read_result(self) -> Metrics:
        result: Metrics = json.loads(self.result_file.read_bytes())
        return result

    def earlier_result(self) -> Metrics:
        """Empty if there is none that can be read."""
        return _read(self.result_file)

    def write_result(self, fields: Metrics) -> Result:
        if changed := self.read_sources().get("changed_files"):
            fields = {**fields, "changed_files": sorted({*changed, *fields.get("changed_files", [])})}
        text = _json({"format": FORMAT, **masked_messages(fields)}, indent=2)
        write_text(self.result_file, text + "\n")
        result = Result(json.loads(text))
        result.directory = self.location
        return result

    def save_checkpoint(self, position: int, state: State) -> None:
        """Keeps the checkpoint before this one too, in case this one is damaged later."""
        with self.metrics_file.open("ab") as metrics:
            os.fsync(metrics.fileno())
            state = {**state, "metrics_bytes": metrics.tell()}
        self.checkpoints.mkdir(exist_ok=True)
        file = self.checkpoints / f"{position:015}.safetensors"
        archive.save(file, "checkpoint", state)
        for old in [other for other in self._checkpoint_files() if other < file][1:]:
            old.unlink()

    def load_checkpoint(self) -> State | None:
        """The newest checkpoint that is whole, with its `position`. None if the run may start again."""
        for file in self._checkpoint_files():
            try:
                return {**archive.load(file, "checkpoint"), "position": int(file.stem)}
            except archive.DamagedError as error:
                log.warning("%s", error)
        if self.policy_file.exists() or self.earlier_result().get("status") == "completed":
            raise InputError(
                f"{self.location} has no whole checkpoint, and starting again would overwrite its results. "
                "To start again, train its job.yaml in a new directory."
            )
        return None

    def _checkpoint_files(self) -> list[Path]:
        return sorted(self.checkpoints.glob("[0-9]*.safetensors"), reverse=True)


def _read(file: Path) -> Metrics:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


def _json(fields: Metrics, indent: int | None = None) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    try:
        return json.dumps(fields, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(fields), parse_constant=lambda _: None), indent=indent)
