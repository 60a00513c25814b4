"""The failures that fedrl explains to its user, each with its own exit status."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_LIBRARIES = (__file__.removesuffix("errors.py"), f"{sys.prefix}/lib", f"{sys.base_prefix}/lib")


class InputError(ValueError):
    """The job, a file or an argument is wrong (exit status 2)."""


class NotFiniteError(InputError):
    """An env gave a reward or an observation that no learner can use."""


class RunError(RuntimeError):
    """The input was valid, but the run could not finish (exit status 1)."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and it can be resumed (exit status 130)."""


class DivergedError(RunError):
    """Training has left the finite numbers."""


class ExitError(RunError):
    """The user's code called `sys.exit`."""


def failed_call(call: str, error: BaseException) -> RunError:
    """What to raise from an `error` of the user's code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename[0] != "<"]
    if isinstance(error, SystemExit):
        place = frames[-1]
        return ExitError(f"{call} called sys.exit({error.code!r}) at {place.filename}:{place.lineno}.")
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    own = [f"at {f.filename}:{f.lineno}; " for f in frames if not f.filename.startswith(_LIBRARIES)]
    return RunError(f"{call} failed: {cause} ({''.join(own[-1:])}FEDRL_DEBUG=1 shows the traceback)")


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Around the user's code, whose `sys.exit(0)` would pass for success. It also serves as a decorator."""
    try:
        yield
    except SystemExit as error:
        raise failed_call("The job's code", error) from error
