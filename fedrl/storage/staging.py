"""Writing a run on S3: it is an ordinary run directory on this machine, and a thread keeps sending it."""

import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from threading import Event
from time import monotonic, sleep

from fedrl.errors import InputError, RunError
from fedrl.storage.directory import RunDirectory
from fedrl.storage.lease import Lease
from fedrl.storage.location import LEASE, shown_as
from fedrl.storage.mirror import Mirror
from fedrl.storage.s3 import Prefix, StorageError

SECONDS_BETWEEN_UPLOADS = 1.0
PATIENCE_SECONDS = 30.0


@contextmanager
def staged(prefix: Prefix, new: bool) -> Iterator[RunDirectory]:
    """Create or reopen the run."""
    _require(prefix, new)
    with Lease.held(prefix) as lease:
        _require(prefix, new)
        folder = lease.folder / "run"
        mirror = Mirror(folder, prefix, lease.check)
        if not new:
            mirror.pull()
        with (
            _uploading(mirror, folder, prefix.uri) as check,
            shown_as(folder, prefix.uri),
            (RunDirectory.create if new else RunDirectory.reopen)(folder) as directory,
        ):
            directory.location, directory.check_uploads = prefix.uri, check
            yield directory


def _require(prefix: Prefix, new: bool) -> None:
    names = [name for name in prefix.files(recursive=new) if not name.startswith(LEASE)]
    if new and names:
        hint = ", or go on with that run by `fedrl resume`" if "job.yaml" in names else ""
        raise InputError(f"{prefix.uri} is occupied. Choose another address{hint}.")
    if not new and "job.yaml" not in names:
        raise InputError(f"{prefix.uri} is not a run directory: it has no job.yaml.")


@contextmanager
def _uploading(mirror: Mirror, folder: Path, uri: str) -> Iterator[Callable[[], None]]:
    """All uploads are in one other thread, where no KeyboardInterrupt can cut a file short."""
    ended = Event()

    def keep_up() -> None:
        while not ended.wait(SECONDS_BETWEEN_UPLOADS):
            _push_patiently(mirror)

    def check() -> None:
        if uploads.done():
            raise RunError(f"{uploads.exception()} Go on with: fedrl resume {shlex.quote(uri)}")

    with ThreadPoolExecutor(1, "fedrl-upload") as thread:
        uploads = thread.submit(keep_up)
        try:
            yield check
        finally:
            ended.set()
            last = thread.submit(lambda: mirror.push() if uploads.exception() else _push_patiently(mirror))
            if error := last.exception():
                kept = folder.rename(Path(mkdtemp(prefix="fedrl-unsent-"), "run"))
                raise RunError(
                    f"{error}\nThe whole run is kept in {kept}, and {uri} has it as of the last upload. "
                    "`fedrl resume` takes either."
                ) from error


def _push_patiently(mirror: Mirror) -> None:
    deadline = None
    while True:
        try:
            return mirror.push()
        except StorageError:
            deadline = deadline or monotonic() + PATIENCE_SECONDS
            if monotonic() >= deadline:
                raise
            sleep(SECONDS_BETWEEN_UPLOADS)
