"""The `fedrl` command."""

import faulthandler
import gc
import sys

from fedrl.cli import results, service, sites  # noqa: F401  (each adds its commands)
from fedrl.cli.commands import app
from fedrl.cli.pipes import outlive_readers

_LONG_COMMANDS = {"train", "tune", "resume", "serve", "join", "submit", "eval", "export"}

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    """Imports make a few hundred thousand lasting objects, so the cycle collector is kept off them.

    Left alone, it walks over them again and again during start-up, and several more times at exit.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if _LONG_COMMANDS.intersection(sys.argv[1:2]):
        outlive_readers()
    if sys.__stderr__:  # to show the line at which an env's native code crashes
        faulthandler.enable(sys.__stderr__, all_threads=False)
    try:
        app(prog_name="fedrl")
    finally:
        gc.freeze()
