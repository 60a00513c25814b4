"""Whether a run that may be someone else's may import the code that it names."""

from fedrl.errors import InputError
from fedrl.job.schema import Job


def require_trust(job: Job, trust: bool) -> None:
    if job.modules and not trust:
        raise InputError(
            f"This run imports {', '.join(job.modules)} (from {job.code} if it is there). "
            "Pass --trust (trust=True) if you trust that code."
        )
