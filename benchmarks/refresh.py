"""`make bench`: run the benchmarks one at a time, and write their tables into docs/benchmarks.md.

The page lists them. What a script prints replaces the text between `<!-- SCRIPT PART -->` and `<!-- end -->`.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/benchmarks.md"
BLOCK = re.compile(r"^<!-- (\w+\.py[^>]*) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def commands(page: str) -> list[str]:
    return BLOCK.findall(page)


def filled(page: str, command: str, printed: str) -> str:
    fresh = f"<!-- {command} -->\n{printed.strip()}\n\n<!-- end -->"
    return BLOCK.sub(lambda block: fresh if block[1] == command else block[0], page)


def refresh(command: str) -> bool:
    """A script that fails leaves its table as it was."""
    began, (script, *arguments) = time.monotonic(), command.split()
    print(f"{command} ...", file=sys.stderr, flush=True)
    done = subprocess.run([sys.executable, HERE / script, *arguments], stdout=subprocess.PIPE, text=True)
    if not done.returncode:
        PAGE.write_text(filled(PAGE.read_text("utf-8"), command, done.stdout), "utf-8")
    print(f"{done.stdout}{command} took {time.monotonic() - began:.0f} s.\n", file=sys.stderr, flush=True)
    return not done.returncode


def main() -> None:
    listed = commands(PAGE.read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The tables: {', '.join(listed)}.")
    parser.add_argument("words", nargs="*", help="run only the tables whose command holds one of these")
    words = parser.parse_args().words or [""]
    if unknown := [word for word in words if not any(word in command for command in listed)]:
        parser.error(f"no table matches {unknown[0]!r}")
    chosen = [command for command in listed if any(word in command for word in words)]
    if failed := [command for command in chosen if not refresh(command)]:
        sys.exit(f"These failed, and their tables are unchanged: {', '.join(failed)}")


if __name__ == "__main__":
    main()
