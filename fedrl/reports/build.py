"""`fedrl.report`: one run's report, or a comparison of several."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import fspath
from pathlib import Path

from fedrl.core.trainer import Metrics
from fedrl.errors import InputError
from fedrl.reports.groups import Group, grouped
from fedrl.reports.page import render
from fedrl.reports.pages import comparison_page, own_page
from fedrl.reports.stored import Stored
from fedrl.storage.location import Location, put_file, readable

REPORT_FILE = "report.html"
COMPARISON_FILE = "comparison.html"


def report(*directories: Location, out: Location | None = None) -> Metrics:
    """Write one run's report again, or compare several. Nothing in the directories is executed.

    `out` is an .html file: by default the run's own report.html, or comparison.html in the working directory.
    Returns the `file`, and the scores of the `groups` of runs that differ only in seed.
    """
    if not directories:
        raise InputError("Name at least one run directory.")
    file = Path(out or COMPARISON_FILE).expanduser().absolute()
    if file.suffix not in (".html", ".htm") or not file.parent.is_dir() or file.is_dir():
        raise InputError(
            f"--out should be an .html file in a local directory that exists, not {out or file}."
        )
    with ExitStack() as stack:
        stored = [Stored(stack.enter_context(readable(one)), fspath(one).rstrip("/")) for one in directories]
        try:
            html, groups = _rendered(stored)
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            names = " or ".join(one.name for one in stored)
            raise InputError(f"{names} holds files that are not as fedrl writes them: {error!r}.") from error
    own = out is None and len(directories) == 1
    try:
        written = (
            put_file(directories[0], REPORT_FILE, html) if own else put_file(file.parent, file.name, html)
        )
    except OSError as error:
        raise InputError(
            f"Cannot write the report: {error.strerror}. Name another file with --out."
        ) from error
    return {"file": str(written), "groups": groups}


def write_own_report(directory: Path) -> None:
    put_file(directory, REPORT_FILE, render(own_page(Stored(directory, directory.name))))


def _rendered(stored: Sequence[Stored]) -> tuple[bytes, list[Metrics]]:
    if len(stored) > 1 and (empty := [one.name for one in stored if not one.runs]):
        raise InputError(f"The search {empty[0]} has no runs of a winner to compare.")
    runs = {run.path.resolve(): run for one in stored for run in one.runs}
    groups = grouped(list(runs.values()))
    page = comparison_page(groups) if len(stored) > 1 else own_page(stored[0])
    return render(page), list(map(_described, groups))


def _described(group: Group) -> Metrics:
    return {
        "label": group.label,
        "settings": group.settings,
        "runs": [run.name for run in group.runs],
        "seeds": [run.job["seed"] for run in group.runs],
        **group.scores(),
    }
