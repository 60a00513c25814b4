"""What a command prints to stdout: its result as JSON, or a few lines about it."""

import json
from collections.abc import Iterable

from fedrl.text import printable


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def print_result(result: object, lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print("\n".join(map(printable, lines)))
