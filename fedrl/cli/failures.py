"""How a command ends when it cannot finish: one message, and an exit status."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from fedrl.errors import InputError, RunError
from fedrl.text import printable


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("FEDRL_DEBUG") == "1":
            traceback.print_exc()
        status, message = _verdict(error)
        print("\n".join(map(printable, message.splitlines())), file=sys.stderr)
        raise typer.Exit(status) from None


def _verdict(error: BaseException) -> tuple[int, str]:
    match error:
        case KeyboardInterrupt():
            return 130, str(error) or "Interrupted."
        case InputError():
            return 2, f"Error: {error}"
        case RunError():
            return 1, f"Error: {error}"
    lines = str(error).strip().splitlines()
    if any(line.startswith('  File "') for line in lines):
        lines = lines[-1:]  # relayed from another process, whose traceback ends with the cause
    cause = f"{type(error).__name__}: {' '.join(lines)}".removesuffix(": ")
    return 1, f"Error: {cause} (FEDRL_DEBUG=1 shows the traceback)"
