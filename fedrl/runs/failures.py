"""How a run ends early, by a signal, an exit, a full disk or a lost Ray head: one message, and a result."""

import errno
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fedrl.errors import ExitError, Interrupted, RunError
from fedrl.job.load import dump_job
from fedrl.job.schema import Job
from fedrl.runs.run import facts
from fedrl.runtime.watchdog import on_lost_head
from fedrl.storage.directory import RunDirectory

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explained_failures(job: Job, directory: RunDirectory) -> Iterator[None]:
    resume = f"fedrl resume {shlex.quote(str(directory.location))}" + " --trust" * bool(job.modules)

    def record(message: str) -> None:
        with suppress(OSError):
            directory.write_result({**directory.read_result(), "status": "failed", "error": message})

    try:
        with on_lost_head(record):
            yield
    except KeyboardInterrupt as error:
        if not directory.job_file.exists():
            raise
        raise Interrupted(f"{str(error) or 'Stopped.'} Go on with: {resume}") from None
    except ExitError as error:
        if not directory.job_file.exists():
            directory.begin(dump_job(job), 0)
            directory.write_result({"status": "failed", **facts(job), "error": str(error)})
        raise
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        message = f"Cannot write {error.filename or directory.path}: {error.strerror}."
        if directory.job_file.exists():
            message += f" Make room, and go on with: {resume}"
        record(message)
        raise RunError(message) from error
