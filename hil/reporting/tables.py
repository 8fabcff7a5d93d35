"""The report's tables, as text cells that the terminal and the page both show."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hil.reporting.results import RunReport, TrainingReport

_Column = tuple[str, Mapping[str, object]]  # heading, values by key


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


_TRACKING_LABELS = {
    "return": "return",
    "final_position": "final position (m)",
    "final_reference": "final reference (m)",
    "final_error": "final error (m)",
    "mae": "mean absolute error (m)",
    "rmse": "root mean square error (m)",
    "iae": "integral absolute error (m s)",
    "max_error": "maximum absolute error (m)",
    "undershoot": "undershoot, past the reference (m)",
    "overshoot_percent": "undershoot (% of the step)",
    "rise_time": "rise time, 10 to 90 % (s)",
    "settling_time": "settling time, to 2 % (s)",
    "steady_error": "steady error (m)",
}
_EFFORT_LABELS = {
    "effort": "integral of u^2 (N^2 s)",
    "impulse": "integral of |u| (N s)",
    "peak_force": "peak force (N)",
    "rms_force": "RMS force (N)",
    "total_variation": "total variation (N)",
    "saturated_share": "fraction of ticks saturated",
    "work": "mechanical work, net (J)",
    "absolute_work": "mechanical work, absolute (J)",
}
_TIMING_LABELS = {
    "filtered_ticks": "ticks changed by the filter",
    "late_ticks": "late ticks",
    "dropped_samples": "dropped samples",
    "latency_median": "host latency, median (s)",
    "latency_p99": "host latency, 99th percentile (s)",
    "latency_max": "host latency, maximum (s)",
}
_RUN_LABELS = {"policy": "policy", "port": "port", "outcome": "outcome", "duration": "duration (s)"}
_STEP_LABELS = {"t": "start time (s)", "from": "from (m)", "to": "to (m)"}
_STEP_SUMMARY_LABELS = {
    "t": "t (s)",
    "to": "to (m)",
    "iae": "IAE (m s)",
    "undershoot": "undershoot (m)",
    "settling_time": "settling (s)",
    "steady_error": "steady error (m)",
    "effort": "effort (N^2 s)",
}
_TRAINING_LABELS = {
    "algo": "algorithm",
    "seed": "seed",
    "iterations": "generations or episodes",
    "steps": "environment steps",
    "seconds": "time (s)",
    "threshold": "threshold",
    "reached_at": "reached at",
    "final_average": "final moving average",
    "policy_return": "return of the policy",
}
_MAX_SUMMARY_STEP_COUNT = 12


def build_run_table(runs: Sequence[RunReport]) -> Table:
    columns = [(run["name"], {**run, **run["metrics"], "port": run["port"] or "simulator"}) for run in runs]
    labels = _RUN_LABELS | _TRACKING_LABELS | _EFFORT_LABELS | _TIMING_LABELS
    return _build_comparison_table("Whole run", labels, columns)


def build_step_detail_tables(runs: Sequence[RunReport]) -> list[Table]:
    """Return one table per step of the reference, or none if each run is a single step."""
    step_count = max(len(run["metrics"]["steps"]) for run in runs)
    return [
        _build_comparison_table(
            f"All metrics of step {index + 1}",
            _STEP_LABELS | _TRACKING_LABELS | _EFFORT_LABELS,
            _select_step_metrics(runs, index),
        )
        for index in range(step_count if step_count > 1 else 0)
    ]


def build_step_summary_table(runs: Sequence[RunReport]) -> Table:
    rows = [
        [str(index + 1), run_name, *(_format_cell(metrics[key]) for key in _STEP_SUMMARY_LABELS)]
        for index in range(_MAX_SUMMARY_STEP_COUNT)
        for run_name, metrics in _select_step_metrics(runs, index)
    ]
    step_count = max(run["metrics"]["step_count"] for run in runs)
    title = "Steps of the reference"
    if step_count > _MAX_SUMMARY_STEP_COUNT:
        title += f" (the first {_MAX_SUMMARY_STEP_COUNT} of {step_count})"
    return Table(title, ["step", "run", *_STEP_SUMMARY_LABELS.values()], rows)


def build_event_table(runs: Sequence[RunReport]) -> Table:
    rows = [[run["name"], _format_cell(event["t"]), event["text"]] for run in runs for event in run["events"]]
    return Table("Events", ["run", "t (s)", "event"], rows)


def build_training_table(trainings: Sequence[TrainingReport]) -> Table:
    columns = [(training["name"], training) for training in trainings]
    return _build_comparison_table("Training", _TRAINING_LABELS, columns)


def replace_unprintable_characters(text: str) -> str:
    """Replace each with '?', because a terminal would interpret control characters in a name."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _select_step_metrics(runs: Sequence[RunReport], step_index: int) -> list[_Column]:
    """Return the name and step metrics of each run that has a step `step_index`."""
    return [
        (run["name"], run["metrics"]["steps"][step_index])
        for run in runs
        if step_index < len(run["metrics"]["steps"])
    ]


def _build_comparison_table(title: str, labels: dict[str, str], columns: Sequence[_Column]) -> Table:
    rows = [
        [label, *(_format_cell(values.get(key)) for _, values in columns)] for key, label in labels.items()
    ]
    return Table(title, ["", *(heading for heading, _ in columns)], rows)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    return "-" if value is None else replace_unprintable_characters(str(value))
