"""Finding a submitted job's data and modules, which lie elsewhere on each machine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

INPUTS_PREFIX = "inputs-"
"""With a digest of its content, the name of the directory that holds a submitted job's data and modules."""
_IN_INPUTS = re.compile(rf".*/({INPUTS_PREFIX}[0-9a-f]{{16}}/.+)", re.DOTALL)


def inputs_part(path: str) -> str | None:
    """The path from a submitted job's directory of inputs on, if it lies in one."""
    found = _IN_INPUTS.fullmatch(path)
    return found[1] if found else None


def relocated(path: str, homes: Iterable[str | Path]) -> str:
    """Inputs lie elsewhere on each machine. A path to one that is not here leads to its copy in `homes`."""
    if (part := inputs_part(path)) is None or os.path.exists(path):  # noqa: PTH110
        return path
    return next((str(copy) for home in homes if (copy := Path(home, part)).exists()), path)
