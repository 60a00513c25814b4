"""The failures that fedrl explains to its user, each with its own exit status."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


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
    if isinstance(error, SystemExit):
        place = next(f for f in reversed(traceback.extract_tb(error.__traceback__)) if f.filename[0] != "<")
        return ExitError(f"{call} called sys.exit({error.code!r}) at {place.filename}:{place.lineno}.")
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    return RunError(f"{call} failed: {cause} (FEDRL_DEBUG=1 shows the traceback)")


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Around the user's code, whose `sys.exit(0)` would pass for success. It also serves as a decorator."""
    try:
        yield
    except SystemExit as error:
        raise failed_call("The job's code", error) from error
