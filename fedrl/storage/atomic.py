"""Writing a file so that a reader, or a crash, finds the old one or the new one and nothing between."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft's path to write to, which then takes the place of `path`."""
    draft = draft_of(path)
    draft.unlink(missing_ok=True)  # in someone else's directory, it could be a link to a file of ours
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
