"""How a command ends when it cannot finish: one message, and an exit status."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO

import typer

from fedrl.errors import InputError, RunError, exit_as_error
from fedrl.masking import masked_text
from fedrl.text import printable


class _Masked:
    """A stream that shows no secret, even if an env prints one."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masked_text(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        with redirect_stderr(sys.stderr and _Masked(sys.stderr)), exit_as_error():
            yield
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("FEDRL_DEBUG") == "1":
            print(masked_text(traceback.format_exc()), end="", file=sys.stderr)
        status, message = _verdict(error)
        print("\n".join(map(printable, masked_text(message).splitlines())), file=sys.stderr)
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
