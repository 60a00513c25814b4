"""A quicker first import of RLlib."""

import gc
import sys
from importlib import import_module


def import_rllib() -> None:
    """RLlib and torch make half a million lasting objects. Keep the cycle collector from walking over them.

    It would do so many times during the import, and again at exit.
    """
    if "ray.rllib" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module("ray.rllib.algorithms.algorithm")
        gc.freeze()
    finally:
        gc.enable()
