"""Write the report directory of a sweep: sweep.json, tables and plots."""

from collections.abc import Mapping
from pathlib import Path

from hil.config.migrations import SWEEP_FORMAT
from hil.storage.files import write_json_atomically
from hil.sweep.plan import SweepPlan
from hil.sweep.results import SweepResult
from hil.sweep.trial import create_lock

SWEEP_RECORD_FILE = "sweep.json"


def write_report(
    plan: SweepPlan, trials_directory: Path, errors_by_digest: Mapping[str, str], report_directory: Path
) -> SweepResult:
    """Summarize the trials of `plan` in their current state. `errors_by_digest` has the failed ones."""
    # Imported late, so that bad input is rejected before pandas and matplotlib load.
    from hil.sweep.curves import write_learning_curves
    from hil.sweep.table import build_cell_row, write_tables

    cell_rows = [build_cell_row(cell, trials_directory, errors_by_digest) for cell in plan.cells]
    result: SweepResult = {
        "format": SWEEP_FORMAT.version,
        "name": plan.name,
        "folder": str(report_directory),
        "failed": len(errors_by_digest),
        "cells": cell_rows,
    }
    report_directory.mkdir(parents=True, exist_ok=True)
    # Two runs of one sweep finish together, and would write the same temporary file.
    with create_lock(trials_directory, SWEEP_RECORD_FILE):
        write_json_atomically(report_directory / SWEEP_RECORD_FILE, result)
    write_tables(cell_rows, report_directory)
    write_learning_curves(plan.name, cell_rows, report_directory)
    return result
