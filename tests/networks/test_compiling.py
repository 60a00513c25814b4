"""Cached kernels follow the files that they borrow from."""

import shutil
import subprocess
import sys

from fedrl.compiling import PACKAGE

KERNEL = """
from numba import njit
from fedrl.networks.base import BETA1
import fedrl.compiling

@njit(cache=True)
def beta():
    return BETA1

print(beta(), sum(beta.stats.cache_hits.values()))
"""


def test_a_change_in_a_lender_recompiles_a_borrower(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "fedrl", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "borrower.py").write_text(KERNEL)

    def value_and_hits():
        return subprocess.check_output(
            [sys.executable, "-m", "fedrl.borrower"], cwd=tmp_path, text=True
        ).split()

    assert [value_and_hits(), value_and_hits()] == [["0.9", "0"], ["0.9", "1"]]
    with (package / "networks" / "base.py").open("a") as lender:
        lender.write("BETA1 = 0.5\n")
    assert value_and_hits() == ["0.5", "0"]
