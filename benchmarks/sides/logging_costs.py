"""The `fedrl` command, with a stopwatch on each kind of logging. It prints their seconds as JSON."""

import json
import pkgutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

from fedrl.cli import main

WATCHED = [
    ("metrics.jsonl", "fedrl.storage.directory:RunDirectory", "append_metrics", time.perf_counter),
    ("TensorBoard", "fedrl.runs.events:Events", "add", time.perf_counter),
    ("progress bar", "fedrl.runs.watcher:Watcher", "report", time.perf_counter),
    # The bar is drawn in a thread of its own, which mostly waits for its turn.
    ("progress bar", "rich.live:Live", "refresh", time.thread_time),
    ("checkpoints", "fedrl.runs.run:Run", "save", time.perf_counter),
    ("report", "fedrl.runs.run", "leave_report", time.perf_counter),
]
seconds = Counter[str]()


def watched(kind: str, function: Callable[..., Any], clock: Callable[[], float]) -> Callable[..., Any]:
    def timed(*arguments: Any, **keywords: Any) -> Any:
        began = clock()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds[kind] += clock() - began

    return timed


for kind, path, name, clock in WATCHED:
    owner = pkgutil.resolve_name(path)
    setattr(owner, name, watched(kind, getattr(owner, name), clock))
with redirect_stdout(sys.stderr), suppress(SystemExit):
    main()
print(json.dumps({kind: seconds[kind] for kind, *_ in WATCHED}))
