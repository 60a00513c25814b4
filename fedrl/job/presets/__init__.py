"""Ready-made jobs. Each is a NAME.yaml beside this file, whose first comment line describes it."""

from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.hints import suggest

DEFAULT = "demo"
_DIRECTORY = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _DIRECTORY.glob("*.yaml"))


def read(name: str) -> str:
    """The preset as the text of a job file."""
    if name not in names():
        raise InputError(f"There is no preset {name!r}. {suggest(name, names(), 'presets')}")
    return (_DIRECTORY / f"{name}.yaml").read_text(encoding="utf-8")


def describe(name: str) -> str:
    comments = (line for line in read(name).splitlines() if line.startswith("#"))
    return next(comments, "").lstrip("#").strip()
