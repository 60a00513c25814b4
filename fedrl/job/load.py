"""From a file, a preset or a dict, with overrides, to a valid Job; and back to text."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from fedrl.algorithms.registry import UnimportedSettings
from fedrl.errors import InputError
from fedrl.job import presets
from fedrl.job.document import MAX_BYTES, parse, plain, render
from fedrl.job.explain import explain
from fedrl.job.hints import show, suggest
from fedrl.job.overrides import assign, parse_overrides
from fedrl.job.paths import anchor_paths
from fedrl.job.schema import Job
from fedrl.job.search import dotted_keys
from fedrl.masking import masked_errors, remember
from fedrl.user_code import forget_stale, user_modules

JobSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Job | None


@masked_errors()
def load_job(
    source: JobSource = None,
    overrides: Sequence[str] = (),
    defaults: Mapping[str, Any] | None = None,
    imports: bool = False,
) -> Job:
    """Read and validate a job, or raise InputError.

    A string is a file if there is one of that name, and else a preset. None is the demo. `defaults` stand in
    for whole sections that the job lacks. Only with `imports` is a strategy of the user's own imported, and
    its keys checked.
    """
    data, home = _read(source)
    data = plain(defaults or {}) | _extended(data)
    _flatten_search(data)
    texts = anchor_paths(data, home)
    for key, value in parse_overrides(overrides).items():
        assign(data, key, value)
    _flatten_search(data)
    anchor_paths(data, Path.cwd(), texts)
    remember(data)
    code = str(data.get("code") or home) if imports else None
    try:
        job = Job.model_validate(data, context={"code": code})
    except ValidationError as failure:
        raise InputError(explain(failure, Job, data, code)) from None
    if job.modules and job.code is None:
        return job.model_copy(update={"code": str(home)})
    return job


def imported(job: Job) -> Job:
    """The job with its strategy's own settings. That runs the user's code, so the job must be trusted."""
    if not isinstance(job.algorithm, UnimportedSettings):
        return job
    return load_job(job.model_dump(mode="json", exclude_unset=True), imports=True)


def with_fresh_code(job: Job) -> Job:
    """`imported`, for a job that is about to begin: its modules are those now on disk."""
    forget_stale(user_modules(job))
    return imported(job)


def dump_job(job: Job) -> str:
    """The job as YAML with every default written out, which loads back equal."""
    # A search's defaults depend on what each trial sets.
    return render(job.model_dump(mode="json", exclude_unset=True) if job.search else job)


def _extended(data: dict[str, Any]) -> dict[str, Any]:
    """The job laid over the preset that its key `extends` names, section by section."""

    def laid_over(base: Any, top: Any) -> Any:
        if isinstance(base, dict) and isinstance(top, dict):
            return base | {key: laid_over(base.get(key), value) for key, value in top.items()}
        return top

    name = data.pop("extends", None)
    return data if name is None else laid_over(parse(presets.read(str(name))), data)


def _flatten_search(data: dict[str, Any]) -> None:
    """Give `search` dotted keys, and leave out those that are set to null."""
    if isinstance(search := data.get("search"), dict):
        data["search"] = {
            key: value for key, value in dict(dotted_keys(search, data)).items() if value is not None
        }


def _read(source: JobSource) -> tuple[dict[str, Any], Path]:
    """The job's data, and the directory that its relative paths start from."""
    match source:
        case None:
            return parse(presets.read(presets.DEFAULT)), Path.cwd()
        case str() if source in presets.names() and not Path(source).is_file():
            return parse(presets.read(source)), Path.cwd()
        case str() | os.PathLike():
            path = Path(source)
            return _read_file(path), path.parent.resolve()
        case Mapping() | Job():
            return plain(source), Path.cwd()
    raise InputError(f"A job is a file, a preset's name, a dict or a Job, not a {type(source).__name__}.")


def _read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = parse(file.read(MAX_BYTES + 1))
    except FileNotFoundError:
        beside = [str(other) for other in path.parent.glob("*.y*ml")]
        hint = suggest(str(path), [*presets.names(), *sorted(beside)[:20]], "jobs at hand")
        raise InputError(f"There is no job file or preset {str(path)!r}. {hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read the job file {str(path)!r}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(data, dict):
        found = "is empty" if data is None else f"holds only {show(data)}"
        raise InputError(f"{path} {found}. A job file needs the sections env and algorithm.")
    return data
