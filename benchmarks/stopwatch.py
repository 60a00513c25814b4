"""Run a command, and write its seconds and its peak resident bytes to the file that $STOPWATCH names.

A child's peak begins at its parent's size, so the parent has to be as small as this one.
"""

import os
import sys
import time

if __name__ == "__main__":
    readings, began = os.environ.pop("STOPWATCH"), time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    with open(readings, "w") as file:  # noqa: PTH123  (pathlib would add to the size)
        print(time.perf_counter() - began, usage.ru_maxrss * 1024, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
