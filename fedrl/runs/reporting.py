"""The report that a run leaves when it finishes."""

import logging
from pathlib import Path


def leave_report(directory: Path) -> None:
    """The run is already whole, so no fault in here may fail it."""
    try:
        from fedrl.reports.build import write_own_report

        write_own_report(directory)
    except Exception as error:
        logging.getLogger("fedrl").warning(
            "The run is saved, but has no report (%s: %s). `fedrl report` tries again.",
            type(error).__name__,
            error,
        )
