"""A program that runs Ray's dashboard or dashboard agent with only the modules for jobs and their files.

Its arguments are the stock script and that script's own. Among the modules left out is the one that
asks the cloud metadata addresses.
"""

import pkgutil
import runpy
import sys

from ray.dashboard import utils

_MODULES = {
    "SubprocessModule": ["job.job_head:JobHead", "state.state_head:StateHead"],
    "DashboardAgentModule": ["job.job_agent:JobAgent", "log.log_agent:LogAgentV1Grpc"],
}


def _job_modules(module_type: type) -> list[type]:
    names = _MODULES.get(module_type.__name__, [])
    return [pkgutil.resolve_name(f"ray.dashboard.modules.{name}") for name in names]


if __name__ == "__main__":
    utils.get_all_modules = _job_modules
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
