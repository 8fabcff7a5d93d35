"""The tables of a sweep: a row per trial, and a row per cell with statistics over its seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from hil.sweep.plan import SweepCell
from hil.sweep.results import CellRow, MetricStatistics, TrialMetrics, TrialRow
from hil.sweep.trial import Trial, read_trial_record

_RESAMPLE_COUNT = 2000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def build_cell_row(cell: SweepCell, trials_directory: Path, errors_by_digest: Mapping[str, str]) -> CellRow:
    trial_rows = [
        _build_trial_row(trial, trials_directory / trial.digest, errors_by_digest.get(trial.digest))
        for trial in cell.trials
    ]
    finished_rows = [row for row in trial_rows if row["status"] == "done"]

    def summarize_metric(metric_name: str) -> MetricStatistics:
        values = (cast(float | None, row.get(metric_name)) for row in finished_rows)
        return compute_statistics([value for value in values if value is not None])

    return {
        "name": cell.name,
        "settings": cell.settings,
        "threshold": cell.threshold,
        "seeds": len(finished_rows),
        "failed": sum(row["status"] == "failed" for row in trial_rows),
        "reached": sum(row["reached_at"] is not None for row in finished_rows),
        "reached_at": summarize_metric("reached_at"),
        "reached_seconds": summarize_metric("reached_seconds"),
        "reached_steps": summarize_metric("reached_steps"),
        "final_average": summarize_metric("final_average"),
        "best_average": summarize_metric("best_average"),
        "fall": summarize_metric("fall"),
        "return": summarize_metric("return"),
        "iae": summarize_metric("iae"),
        "steady_error": summarize_metric("steady_error"),
        "effort": summarize_metric("effort"),
        "total_variation": summarize_metric("total_variation"),
        "steps": summarize_metric("steps"),
        "seconds": summarize_metric("seconds"),
        "cpu_seconds": summarize_metric("cpu_seconds"),
        "trials": trial_rows,
    }


def compute_statistics(values: Sequence[float]) -> MetricStatistics:
    """Return the mean, its 95 % percentile bootstrap interval if there are several values, and the median."""
    lower_bound = upper_bound = None
    if len(values) > 1:
        rng = np.random.default_rng(0)
        bootstrap_result = bootstrap(
            [values], np.mean, n_resamples=_RESAMPLE_COUNT, batch=500, method="percentile", random_state=rng
        )
        lower_bound, upper_bound = map(float, bootstrap_result.confidence_interval)
    mean, median = (float(np.mean(values)), float(np.median(values))) if values else (None, None)
    return {"mean": mean, "low": lower_bound, "high": upper_bound, "median": median}


def write_tables(cell_rows: Sequence[CellRow], report_directory: Path) -> None:
    trial_table = [
        {"name": cell_row["name"], **cell_row["settings"], **trial_row}
        for cell_row in cell_rows
        for trial_row in cell_row["trials"]
    ]
    cell_table = [
        {"name": cell_row["name"], **cell_row["settings"]}
        | {key: value for key, value in cell_row.items() if key not in ("settings", "trials")}
        for cell_row in cell_rows
    ]
    for file_name, rows in (("table.csv", cell_table), ("trials.csv", trial_table)):
        pd.json_normalize(rows, sep="_").map(_escape_formula).to_csv(
            report_directory / file_name, index=False
        )


def _build_trial_row(trial: Trial, trial_directory: Path, error_message: str | None) -> TrialRow:
    record = read_trial_record(trial_directory)
    metrics: TrialMetrics = record["figures"] if record else {}
    return {
        "seed": trial.seed,
        "status": "done" if record else "failed" if error_message else "pending",
        **metrics,
        "folder": str(trial_directory),
        "error": error_message,
    }


def _escape_formula(value: Any) -> Any:
    """Prevent a spreadsheet from evaluating a name or a message as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value
