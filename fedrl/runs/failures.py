"""Failures of what a run stands on, the disk and the Ray head, as one message and a failed result."""

import errno
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fedrl.errors import RunError
from fedrl.runtime.watchdog import on_lost_head
from fedrl.storage.directory import RunDirectory

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explained_failures(directory: RunDirectory) -> Iterator[None]:
    def record(message: str) -> None:
        with suppress(OSError):
            directory.write_result({**directory.read_result(), "status": "failed", "error": message})

    try:
        with on_lost_head(record):
            yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        message = f"Cannot write {error.filename or directory.path}: {error.strerror}."
        if directory.job_file.exists():
            message += f" Make room, and go on with: fedrl resume {shlex.quote(str(directory.location))}"
        record(message)
        raise RunError(message) from error
