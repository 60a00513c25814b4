"""Checksums of the files that a job reads, by which a resumed run tells that one has changed."""

import zlib
from contextlib import suppress
from pathlib import Path

import gymnasium as gym

from fedrl.job.paths import path_arguments
from fedrl.job.schema import Job
from fedrl.user_code import files_below, module_files, modules_reached

_MOST_BYTES = 2**30  # that are read. Of the files beyond, the size and the time stand for the content.


def file_checksums(job: Job) -> dict[str, int]:
    """The user's modules, by their place on the import path, and the data files, by their paths."""
    # The caller's script may have registered the env, and then the job names no module for it.
    creator = getattr(gym.registry.get(job.env.id), "entry_point", None)
    home = creator.partition(":")[0] if isinstance(creator, str) else getattr(creator, "__module__", None)
    files = module_files(modules_reached([*job.modules, *filter(None, [home])], job.code))
    for args, key in path_arguments(job.model_dump(mode="json")):
        with suppress(OSError):
            if isinstance(args[key], str) and (path := Path(args[key])).is_absolute():
                files |= {str(file): file for file in (files_below(path) if path.is_dir() else [path])}
    checksums, left = {}, _MOST_BYTES
    for name, file in files.items():
        with suppress(OSError):
            if file.is_file() and (status := file.stat()).st_size <= left:
                checksums[name], left = _checksum(file), left - status.st_size
            elif file.is_file():
                checksums[name] = zlib.crc32(f"{status.st_size} {status.st_mtime_ns}".encode())
    return checksums


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as content:
        while block := content.read(2**20):
            total = zlib.crc32(block, total)
    return total
