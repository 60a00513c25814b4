"""Cached kernels follow the files that they borrow from."""

import re
import shutil
import subprocess
import sys

from fedrl.compiling import PACKAGE

KERNEL = """
import numba
from fedrl.compiling import njit
from fedrl.networks.base import BETA1

@njit(cache=True)
def beta():
    return BETA1

@numba.njit(cache=True)
def stock():
    return BETA1

print(beta(), sum(beta.stats.cache_hits.values()), stock())
"""


def test_a_change_in_a_dependency_recompiles_our_kernels_and_no_others(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "fedrl", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "borrower.py").write_text(KERNEL)

    def value_and_hits():
        return subprocess.check_output(
            [sys.executable, "-m", "fedrl.borrower"], cwd=tmp_path, text=True
        ).split()

    assert [value_and_hits(), value_and_hits()] == [["0.9", "0", "0.9"], ["0.9", "1", "0.9"]]
    with (package / "networks" / "base.py").open("a") as dependency:
        dependency.write("BETA1 = 0.5\n")
    assert value_and_hits() == ["0.5", "0", "0.9"]


def test_every_cached_kernel_uses_our_decorator():
    stock = re.compile(r"numba\.njit\(.*cache=True|from numba import .*njit")
    assert [file.name for file in PACKAGE.rglob("*.py") if stock.search(file.read_text())] == []
