"""Reading from, and adding a file to, a run that is on this machine or at an s3:// address."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fedrl.errors import InputError, RunError
from fedrl.storage.atomic import replacing

if TYPE_CHECKING:
    from fedrl.storage.s3 import Prefix

Location = str | PathLike[str]

LEASE = ".lease-"
TUNE_FOLDER = "tune"


def locate(location: Location) -> "Path | Prefix":
    text = fspath(location)
    if text.lower().startswith("s3:/"):  # also what pathlib leaves of an address, which is then refused
        from fedrl.storage.s3 import Prefix

        return Prefix(text)
    if scheme := re.match(r"[A-Za-z][\w+.-]*://", text):
        raise InputError(f"A run is in a local directory or at an s3:// address, not at {scheme[0]}.")
    return Path(text).expanduser()


def local_only(location: Location) -> Path:
    if re.match(r"s3:/|[A-Za-z][\w+.-]*://", fspath(location), re.IGNORECASE):
        raise InputError(f"This command writes to a local directory, and not to {location}.")
    return Path(location).expanduser()


def run_files(prefix: "Prefix") -> list[str]:
    """Without leases, and without what Tune keeps there for itself."""
    return [
        name
        for name in prefix.files()
        if not name.startswith(f"{TUNE_FOLDER}/") and not PurePosixPath(name).name.startswith(LEASE)
    ]


@contextmanager
def readable(location: Location) -> Iterator[Path]:
    """The run directory as a local path. For an address, that is a temporary copy without checkpoints."""
    place = locate(location)
    if isinstance(place, Path):
        yield place
        return
    names = [name for name in run_files(place) if PurePosixPath(name).parent.name != "checkpoints"]
    if "job.yaml" not in names:
        raise InputError(f"{place.uri} is not a run directory: it has no job.yaml.")
    with _copied(place, names) as folder:
        yield folder


@contextmanager
def readable_file(location: Location, name: str) -> Iterator[Path]:
    """The run's file `name`, or the file that `location` itself names, as a local path. It may not exist."""
    place = locate(location)
    if isinstance(place, Path):
        yield place / name if place.is_dir() else place
        return
    from fedrl.storage.s3 import Prefix

    if place.path.endswith(Path(name).suffix) and "/" in place.path:
        parent, _, name = place.uri.rpartition("/")
        place = Prefix(parent)
    place.files(recursive=False)  # a listing, unlike a look-up, says why it is refused
    with _copied(place, [name]) as folder:
        yield folder / name


def put_file(location: Location, name: str, content: bytes) -> Path | str:
    """Add or replace one file of a run, atomically, and return where it is."""
    place = locate(location)
    if isinstance(place, Path):
        with replacing(place / name) as draft:
            draft.write_bytes(content)
        return place / name
    place.write(name, content)
    return f"{place.uri}/{name}"


@contextmanager
def shown_as(folder: Path, uri: str) -> Iterator[None]:
    """Make errors and warnings name the address in place of the folder that stands in for it."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace(str(folder), uri), None
        return True

    log = logging.getLogger("fedrl")
    log.addFilter(reword)
    try:
        yield
    except (InputError, RunError) as error:
        error.args = (str(error).replace(str(folder), uri),)
        raise
    finally:
        log.removeFilter(reword)


@contextmanager
def _copied(prefix: "Prefix", names: list[str]) -> Iterator[Path]:
    with TemporaryDirectory(prefix="fedrl-copy-") as temporary:
        folder = Path(temporary, PurePosixPath(prefix.path).name)
        with shown_as(folder, prefix.uri):
            for name in names:
                with suppress(FileNotFoundError):
                    prefix.download(name, folder / name)
            yield folder
