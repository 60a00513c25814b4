"""Finding the job and the policy in a directory that may be someone else's."""

from pathlib import Path

from fedrl.errors import InputError
from fedrl.job.schema import Job
from fedrl.runs.policy import POLICY_FILE


def with_policy(directory: Path) -> Path:
    """The run itself, or a search's best run."""
    if (directory / "best" / POLICY_FILE).is_file():
        return directory / "best"
    if (directory / POLICY_FILE).is_file():
        return directory
    seed = min((folder.name for folder in directory.glob("seed-*")), default=None)
    hint = f" It holds several seeds: name one, such as its {seed}/." if seed else ""
    raise InputError(f"There is no policy in {directory}.{hint}")


def require_trust(job: Job, trust: bool) -> None:
    if job.modules and not trust:
        raise InputError(
            f"This run imports {', '.join(job.modules)} (from {job.code} if it is there). "
            "Pass --trust (trust=True) if you trust that code."
        )
