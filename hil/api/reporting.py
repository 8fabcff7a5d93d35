"""`report` and `load_run`."""

from pathlib import Path
from typing import TYPE_CHECKING

from hil.reporting.report import write_report
from hil.reporting.results import ReportResult
from hil.storage.files import OptionalPath, PathSource
from hil.storage.run_reader import open_run

if TYPE_CHECKING:
    import pandas as pd


def load_run(run: PathSource) -> "pd.DataFrame":  # noqa: UP037 (inspect.signature evaluates it)
    """Load the log of a run.

    Args:
        run: A run directory.

    Returns:
        One row for each tick. `attrs` holds the content of run.json.
    """
    from hil.reporting.data_frame import read_data_frame  # pandas is slow to import; `report` needs none

    return read_data_frame(open_run(Path(run)))


def report(*folders: PathSource, out: OptionalPath = None) -> ReportResult:
    """Write an HTML page that compares runs and trainings, and save its figures as PNG and PDF.

    Args:
        *folders: 1 to 16 run or training directories.
        out: The HTML file, which may only replace an earlier report. None puts it in the first directory.

    Returns:
        The metrics of each run and training, and the paths of the page and the figures.
    """
    return write_report([Path(directory) for directory in folders], None if out is None else Path(out))
