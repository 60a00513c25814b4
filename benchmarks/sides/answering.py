"""How a side talks to its benchmark. The scripts here run in a peer's Python, which may lack fedrl."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any


def serve(answer: Callable[..., Any]) -> None:
    """Answer each line of JSON keywords with a line of JSON. All else that is printed goes to stderr."""
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin:
            print(json.dumps(answer(**json.loads(line))), file=answers, flush=True)
