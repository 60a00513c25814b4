"""The hardware and the versions that the tables were made with."""

import os
import platform
import re
import sys
from pathlib import Path

import psutil
from peers import versions

if __name__ == "__main__":
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", cpu) or [platform.machine()]
    vectors = ", with AVX-512" if "avx512f" in cpu else ""
    memory = psutil.virtual_memory().total / 2**30
    print(f"{len(os.sched_getaffinity(0))} cores of {model[0]}{vectors}, and {memory:.0f} GiB, under Linux.")
    libraries = versions(sys.executable, "fedrl", "numba", "numpy", "gymnasium", "ray", "torch")
    print(f"Python {platform.python_version()}, {libraries}.")
