"""Load the runs and trainings of a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hil.analysis.metrics import REQUIRED_COLUMNS, compute_metrics
from hil.config import Config
from hil.control import step
from hil.errors import BadInput
from hil.storage.metrics_format import RunMetrics
from hil.storage.run_format import RECORD_FILE
from hil.storage.run_reader import Columns, StoredRun, open_run
from hil.storage.training_directory import HISTORY_FILE, TrainingSummary, read_history, read_summary

FLAG_DESCRIPTIONS = {
    step.SATURATED: "force saturated",
    step.FILTERED: "filter changed the force",
    step.UNPROVEN: "filter could prove no force safe",
    step.NOT_FINITE: "force not finite",
    step.LATE: "force was late",
}
_MAX_EVENT_COUNT = 200

Event = tuple[float, str]  # time in s, description


class RunData(NamedTuple):
    name: str
    stored_run: StoredRun
    log: Columns
    metrics: RunMetrics
    events: list[Event]
    simulated_log: Columns | None = None  # t and x of the same task on the configured model

    @property
    def config(self) -> Config:
        return self.stored_run.config

    @property
    def tick_count(self) -> int:
        return len(self.log["t"])


class TrainingData(NamedTuple):
    name: str
    directory: Path
    history: Columns
    summary: TrainingSummary | None  # None if the training is still running or was killed


def is_training_directory(directory: Path) -> bool:
    return (directory / HISTORY_FILE).is_file() and not (directory / RECORD_FILE).exists()


def load_training_data(name: str, training_directory: Path) -> TrainingData:
    """Load `training_directory`, to be shown as `name`."""
    return TrainingData(
        name, training_directory, read_history(training_directory), read_summary(training_directory)
    )


def load_run_data(name: str, run_directory: Path) -> RunData:
    """Load `run_directory`, to be shown as `name`. Metrics come from the log, so a killed run has them."""
    stored_run = open_run(run_directory)
    record, config = stored_run.record, stored_run.config
    log = stored_run.read_log((*REQUIRED_COLUMNS, "u_policy"))
    try:
        stored_sample: Mapping[str, Any] = record.get("final") or {}
        final_sample = {key: float(value) for key, value in stored_sample.items()}
        events = [(float(event["t"]), str(event["text"])) for event in record.get("events", [])]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{run_directory / RECORD_FILE} is corrupt: invalid `final` or `events`") from error
    tick_count = len(log["t"])
    # If the log was truncated after the run, the final sample does not follow its last row.
    is_log_complete = record.get("ticks") == tick_count
    metrics = compute_metrics([log] if tick_count else [], final_sample if is_log_complete else None, config)
    events += _find_flag_events(log) + _find_dropout_events(log, config)
    return RunData(name, stored_run, log, metrics, sorted(events)[:_MAX_EVENT_COUNT])


def _find_flag_events(log: Columns) -> list[Event]:
    """Return one event for each contiguous range of rows in which a flag is set."""
    flags, events = log["flags"].astype(np.int64), []
    for flag, description in FLAG_DESCRIPTIONS.items():
        edge_indices = np.flatnonzero(np.diff(flags & flag, prepend=0, append=0))[: 2 * _MAX_EVENT_COUNT]
        events += [
            (log["t"][start_index], f"{description} ({_format_count(end_index - start_index, 'tick')})")
            for start_index, end_index in edge_indices.reshape(-1, 2)
        ]
    return events


def _find_dropout_events(log: Columns, config: Config) -> list[Event]:
    dropout_counts = np.rint(np.diff(log["t"]) * config.loop.rate).astype(int) - 1
    return [
        (log["t"][row_index], f"{_format_count(dropout_counts[row_index], 'sample')} dropped")
        for row_index in np.flatnonzero(dropout_counts > 0)[:_MAX_EVENT_COUNT]
    ]


def _format_count(item_count: int, noun: str) -> str:
    return f"{item_count} {noun}{'' if item_count == 1 else 's'}"
