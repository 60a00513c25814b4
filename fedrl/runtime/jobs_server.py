"""A program that runs Ray's dashboard or dashboard agent with only the module that serves the Jobs API.

Its arguments are the stock script and that script's own. Among the modules left out is the one that
asks the cloud metadata addresses.
"""

import pkgutil
import runpy
import sys

from ray.dashboard import utils

_MODULES = {
    "SubprocessModule": "ray.dashboard.modules.job.job_head:JobHead",
    "DashboardAgentModule": "ray.dashboard.modules.job.job_agent:JobAgent",
}


def _job_modules(module_type: type) -> list[type]:
    name = _MODULES.get(module_type.__name__)
    return [pkgutil.resolve_name(name)] if name else []


if __name__ == "__main__":
    utils.get_all_modules = _job_modules
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
