"""Other libraries to compare with, each in a virtual environment of its own.

Their requirements thus never meet fedrl's. One is made on first use, and again when its pins change.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

HOME = Path(__file__).resolve().parents[1] / ".venv-peers"
SIDES = Path(__file__).with_name("sides")
TORCH = "torch==2.13.0"
"""For the requirements of a peer that needs torch, so that it computes with the same one as fedrl."""


def peer_python(name: str, *requirements: str) -> Path:
    """The Python of `.venv-peers/NAME`, which has `requirements`, each pinned as `package==version`."""
    if loose := [requirement for requirement in requirements if "==" not in requirement]:
        raise ValueError(f"Pin a version of {', '.join(loose)}, so that the comparison repeats.")
    folder = HOME / name
    python, record = folder / "bin/python", folder / "requirements.txt"
    wanted = "".join(f"{requirement}\n" for requirement in sorted(requirements))
    HOME.mkdir(exist_ok=True)
    with FileLock(HOME / f"{name}.lock"):
        if not (python.exists() and record.exists() and record.read_text() == wanted):
            print(f"Installing {' '.join(requirements)} in {folder}", file=sys.stderr, flush=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run(
                [python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr
            )
            record.write_text(wanted)  # Last, so that an interrupted install is made again.
    return python


def versions(python: Path | str, *packages: str) -> str:
    """As they are installed for that Python."""
    program = (
        "import sys, importlib.metadata as m; print(', '.join(f'{p} {m.version(p)}' for p in sys.argv[1:]))"
    )
    return subprocess.check_output([python, "-c", program, *packages], text=True).strip()


@contextmanager
def side(python: Path | str, script: str, *arguments: str) -> Iterator[Callable[..., Any]]:
    """Start a script of `sides/`, and give a function that sends it keywords and returns its answer."""
    command = [python, "-W", "ignore", SIDES / script, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(**request: object) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask
