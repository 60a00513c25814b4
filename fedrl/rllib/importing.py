"""A quicker first import of RLlib."""

import gc
import sys
from importlib import import_module

one_job_only = False
"""Set by the command, whose process trains one job and ends. A user's own process may want more of RLlib."""


def import_rllib(needs_torch: bool = True) -> None:
    """RLlib and torch make half a million lasting objects. Keep the cycle collector from walking over them.

    It would do so many times during the import, and again at exit. Half of the time and of the memory go to
    torch. RLlib can do without it, but then has no RLModule and no Learner for as long as the process lives.
    """
    if "ray.rllib" in sys.modules or not gc.isenabled():
        return
    hidden = one_job_only and not needs_torch and "torch" not in sys.modules
    gc.disable()
    try:
        if hidden:
            sys.modules["torch"] = None  # type: ignore[assignment]  # as if it were not installed
        import_module("ray.rllib.algorithms.algorithm")
        gc.freeze()
    finally:
        gc.enable()
        if hidden:
            del sys.modules["torch"]
