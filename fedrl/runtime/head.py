"""The supervisor of a Ray node: a program that runs one lean node for as long as its owner wants it.

It reports the node on stdout and waits for a line on stdin, SIGTERM, or the death of its owner or of the
node. Then it kills all its descendants and removes its directory. `fedrl.runtime.supervisor` starts it.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil

from fedrl.errors import RunError
from fedrl.runtime.private import supported_ray
from fedrl.runtime.supervisor import NodePlan

_LONGEST_TEMP_ROOT = 55  # bytes: a socket's whole path may have 103 on macOS and 107 on Linux
_PR_SET_CHILD_SUBREAPER = 36


def _wait_for_release(alive: Callable[[], bool], owner: int | None) -> None:
    # End of file alone is not enough: a fork of the owner may hold the pipe open.
    while alive() and owner in (None, os.getppid()):
        if select.select([sys.stdin] if owner else [], [], [], 0.25)[0]:
            return


def _kill_descendants() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


def main(owner: int | None, plan: NodePlan) -> None:
    """Keep a node until the process `owner`, if there is one, releases it or dies."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay our descendants
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    root = tempfile.gettempdir()
    if len(os.fsencode(root)) > _LONGEST_TEMP_ROOT:
        root = "/tmp"
    with tempfile.TemporaryDirectory(prefix="fedrl-", dir=root, ignore_cleanup_errors=True) as directory:
        try:
            with supported_ray():
                from fedrl.runtime.lean_node import LeanNode

                node = LeanNode(plan, Path(directory))
                print(json.dumps(node.report()), file=reply, flush=True)
                _wait_for_release(lambda: node.alive, owner)
        except RunError as error:
            sys.exit(str(error))
        finally:
            _kill_descendants()


if __name__ == "__main__":
    owner, *fields = json.loads(sys.argv[1])
    main(owner, NodePlan(*fields))
    os._exit(0)  # the owner waits, and nothing is left for the interpreter to tidy
