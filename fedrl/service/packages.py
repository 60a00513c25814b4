"""Zip files for Ray's runtime environments, named by their content."""

import hashlib
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fedrl.errors import InputError
from fedrl.service.client import Client

Files = Mapping[str, Path | bytes]
"""By their place in the package."""

_MOST_ZIPPED = 100 << 20  # in one request to the dashboard
_MOST_UNZIPPED = 500 << 20  # in one message between nodes


def upload_library(client: Client) -> str:
    """Our two packages, named by their sources, so that all jobs on a node share one Numba cache.

    This machine's cache goes along. Numba uses it on nodes with the same CPU, and ignores it on others.
    """
    specs = [find_spec(name) for name in ("fedrl", "fedrl_envs")]
    files = {
        file.relative_to(home.parent).as_posix(): file
        for home in (Path(spec.origin).parent for spec in specs if spec and spec.origin)
        for file in home.rglob("*")
        if file.is_file()
    }
    sources = {place: file for place, file in files.items() if file.parent.name != "__pycache__"}
    pattern = f"*.py{sys.version_info.major}{sys.version_info.minor}*.nb[ic]"
    kernels = {place: file for place, file in files.items() if file.match(pattern)}
    if sum(map(_size, kernels.values())) > _MOST_ZIPPED:
        kernels = {}
    return upload(client, sources | kernels, digest(sources))


def upload(client: Client, files: Files, name: str | None = None) -> str:
    """The package's URI on the cluster."""
    with tempfile.TemporaryDirectory() as folder:
        return client.upload(name or digest(files), partial(_zipped, files, Path(folder, "package.zip")))


def _zipped(files: Files, path: Path) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for place, source in files.items():
            archive.writestr(place, _content(source))
    if path.stat().st_size >= _MOST_ZIPPED:
        raise _too_large(files, f"{path.stat().st_size >> 20:,} MiB when zipped", _MOST_ZIPPED)
    return path


def check_size(files: Files) -> None:
    if (size := sum(map(_size, files.values()))) > _MOST_UNZIPPED:
        raise _too_large(files, f"{size >> 20:,} MiB", _MOST_UNZIPPED)


def digest(files: Files) -> str:
    total = hashlib.sha256()
    for place in sorted(files):
        total.update(ascii(place).encode() + hashlib.sha256(_content(files[place])).digest())
    return total.hexdigest()[:16]


def _content(source: Path | bytes) -> bytes:
    try:
        return source if isinstance(source, bytes) else source.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _size(source: Path | bytes) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def _too_large(files: Files, size: str, limit: int) -> InputError:
    largest = max((source for source in files.values() if isinstance(source, Path)), key=_size)
    return InputError(
        f"The job's files take {size}, and Ray's limit is {limit >> 20} MiB. The largest is {largest}. "
        "Put them on storage that all nodes share, and run `fedrl train --address auto` on the head."
    )
