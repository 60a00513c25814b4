"""What travels with a job: its data files and its user's modules, in one directory."""

from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.document import plain, render
from fedrl.job.paths import path_arguments
from fedrl.job.schema import Job
from fedrl.service.order import JOB_FILE
from fedrl.service.packages import Files, check_size, digest
from fedrl.storage.inputs import INPUTS_PREFIX
from fedrl.user_code import files_below, module_files, user_modules


def job_files(job: Job) -> Files:
    """A job file, and beside it all that its paths lead to."""
    data = plain(job)
    code = module_files(user_modules(job))
    files = {f"code/{place}": file for place, file in code.items()}
    places: dict[Path, str] = {}
    uses = []
    for args, key in path_arguments(data):
        if isinstance(args[key], str) and (path := Path(args[key])).is_absolute() and path.exists():
            if path not in places:
                places[path] = f"data/{len(places)}/{path.name}"
                files |= _placed(path, places[path])
            uses.append((args, key, places[path]))
    check_size(files)
    inputs = INPUTS_PREFIX + digest(files)
    for args, key, place in uses:
        args[key] = f"{inputs}/{place}"
    data["code"] = f"{inputs}/code" if code else None
    return {JOB_FILE: render(data).encode(), **{f"{inputs}/{place}": file for place, file in files.items()}}


def _placed(path: Path, place: str) -> dict[str, Path]:
    if path.is_dir():
        return {f"{place}/{file.relative_to(path).as_posix()}": file for file in files_below(path)}
    if not path.is_file():
        raise InputError(f"{path} is neither a file nor a directory, so it cannot be sent.")
    return {place: path}
