"""The metrics of a run. Every run computes them, so this needs only NumPy and reads the log in chunks."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Final, cast

import numpy as np

from hil.analysis.response import FloatArray, LogSegment, MetricsAccumulator, StepAccumulator
from hil.config import Config
from hil.control.step import FILTERED, LATE, UNPROVEN
from hil.storage.metrics_format import RunMetrics, StepMetrics, StepSummary, TimingMetrics
from hil.storage.run_reader import Columns, open_run

REQUIRED_COLUMNS = ("t", "r", "x", "v", "u", "u_applied", "slope", "flags", "latency")
MAX_STEP_COUNT = 10_000  # above it, the reference is not a series of steps and has no response metrics
_MAX_LISTED_STEP_COUNT = 100

_WORST_CASE_KEYS: Final = ("undershoot", "overshoot_percent", "rise_time", "settling_time")
_LATENCY_BIN_EDGES = np.geomspace(1e-7, 1e3, 2315)  # s, 1 % apart


def compute_run_metrics(run_directory: Path) -> RunMetrics:
    """Return `compute_metrics` of the log in `run_directory`."""
    run = open_run(run_directory)
    return compute_metrics(run.read_log_chunks(REQUIRED_COLUMNS), run.record.get("final"), run.config)


def compute_metrics(
    chunks: Iterable[Columns], final_sample: Mapping[str, Any] | None, config: Config
) -> RunMetrics:
    """Return JSON-safe metrics; an undefined one is None. docs/reports.md defines each.

    Args:
        chunks: Consecutive, non-empty parts of the log, each with the `REQUIRED_COLUMNS`.
        final_sample: The sample that follows the last command, by column name, if there is one.
        config: The configuration of the run.
    """
    run_accumulator = MetricsAccumulator(config)
    step_splitter = _StepSplitter(config)
    timing_accumulator = _TimingAccumulator(config)
    for columns in _append_next_samples(chunks, final_sample):
        segment = LogSegment(
            t=columns["t"],
            r=columns["r"],
            x=columns["x"],
            v=columns["v"],
            commanded_force=columns["u"],
            applied_force=columns["u_applied"],
        )
        run_accumulator.add_segment(segment)
        step_splitter.add_segment(segment, columns["slope"])
        timing_accumulator.add_chunk(columns)
    if not run_accumulator.tick_count:
        return _create_empty_metrics(config)
    metrics: RunMetrics = {
        **run_accumulator.compute_interval_metrics(),
        **timing_accumulator.compute_timing_metrics(),
        **step_splitter.summarize_steps(),
    }
    return _map_values(_make_json_safe, metrics)


def _create_empty_metrics(config: Config) -> RunMetrics:
    """Return the keys of any other run, in the same order, with every metric but two counts undefined."""
    template = compute_metrics([dict.fromkeys(REQUIRED_COLUMNS, np.zeros(1))], None, config)
    return {**_map_values(lambda _: None, template), "late_ticks": 0, "step_count": 0, "steps": []}


def _append_next_samples(
    chunks: Iterable[Columns], final_sample: Mapping[str, Any] | None
) -> Iterator[Columns]:
    """Yield each chunk with the sample after it. Without one, the last row repeats with zero duration."""
    previous_chunk: Columns | None = None
    for chunk in chunks:
        if previous_chunk is not None:
            yield {name: np.append(previous_chunk[name], chunk[name][0]) for name in REQUIRED_COLUMNS}
        previous_chunk = chunk
    if previous_chunk is not None:
        yield {
            name: np.append(previous_chunk[name], (final_sample or {}).get(name, previous_chunk[name][-1]))
            for name in REQUIRED_COLUMNS
        }


class _StepSplitter:
    """Splits a run into steps wherever its reference jumps, starts to move or stops moving."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._current_step: StepAccumulator | None = None
        self._next_origin = config.task.start
        self._step_count = 0
        self._step_metrics: list[StepMetrics] = []
        self._steady_errors: list[float] = []
        self._worst_values: dict[str, float] = {}

    def add_segment(self, segment: LogSegment, slope: FloatArray) -> None:
        is_moving, max_slope = slope != 0, np.maximum(np.abs(slope[:-1]), np.abs(slope[1:]))
        # A smooth reference can move further in a tick than its end slopes predict, but not 3 times as far.
        is_jump = np.abs(np.diff(segment.r)) > 3 * max_slope * np.diff(segment.t) + 1e-12
        is_step_end = is_jump | (is_moving[:-1] != is_moving[1:])
        boundaries = [0, *(np.flatnonzero(is_step_end[:-1]) + 1).tolist(), len(is_step_end)]
        for start_index, end_index in pairwise(boundaries):
            if self._current_step is None:
                self._step_count += 1
                if self._step_count > MAX_STEP_COUNT:
                    continue
                self._current_step = StepAccumulator(
                    self._config, self._next_origin, segment.r[start_index], is_moving[start_index]
                )
            step_segment = LogSegment(*(column[start_index : end_index + 1] for column in segment))
            if is_jump[end_index - 1]:
                step_segment = step_segment._replace(r=np.append(step_segment.r[:-1], step_segment.r[-2]))
            self._current_step.add_segment(step_segment)
            if is_jump[end_index - 1] or not is_moving[start_index]:
                self._next_origin = step_segment.r[-2]
            if is_step_end[end_index - 1]:
                self._finish_step()

    def _finish_step(self) -> None:
        if self._current_step is None:
            return
        metrics = self._current_step.compute_step_metrics()
        self._steady_errors.append(_convert_none_to_nan(metrics["steady_error"]))
        if self._current_step.step_size:
            for key in _WORST_CASE_KEYS:
                # np.maximum propagates NaN: a metric that one step lacks is undefined for the run.
                value = _convert_none_to_nan(metrics[key])
                self._worst_values[key] = np.maximum(self._worst_values.get(key, 0.0), value)
        if len(self._step_metrics) < _MAX_LISTED_STEP_COUNT:
            self._step_metrics.append(_map_values(_make_json_safe, metrics))
        self._current_step = None

    def summarize_steps(self) -> StepSummary:
        self._finish_step()
        has_response = self._step_count <= MAX_STEP_COUNT
        worst_values = self._worst_values if has_response else {}
        return {
            "undershoot": worst_values.get("undershoot"),
            "overshoot_percent": worst_values.get("overshoot_percent"),
            "rise_time": worst_values.get("rise_time"),
            "settling_time": worst_values.get("settling_time"),
            "steady_error": float(np.mean(self._steady_errors)) if has_response else None,
            "step_count": self._step_count,
            "steps": self._step_metrics,
        }


class _TimingAccumulator:
    def __init__(self, config: Config) -> None:
        self._rate = config.loop.rate
        self._flag_counts = dict.fromkeys((FILTERED, UNPROVEN, LATE), 0)
        self._dropped_sample_count = 0
        self._latency_histogram = np.zeros(len(_LATENCY_BIN_EDGES) + 1, np.int64)
        self._max_latency = 0.0

    def add_chunk(self, columns: Columns) -> None:
        flags, latencies = columns["flags"][:-1].astype(np.int64), columns["latency"][:-1]
        for flag in self._flag_counts:
            self._flag_counts[flag] += int(np.count_nonzero(flags & flag))
        self._dropped_sample_count += int((np.rint(np.diff(columns["t"]) * self._rate) - 1).clip(0).sum())
        bin_indices = _LATENCY_BIN_EDGES.searchsorted(latencies)
        self._latency_histogram += np.bincount(bin_indices, minlength=len(self._latency_histogram))
        self._max_latency = max(self._max_latency, latencies.max())

    def compute_timing_metrics(self) -> TimingMetrics:
        """A latency of zero, as in a simulated run, is reported as None."""
        cumulative_counts = self._latency_histogram.cumsum()
        bin_indices = cumulative_counts.searchsorted(cumulative_counts[-1] * np.array([0.5, 0.99]))
        median, p99 = np.append(_LATENCY_BIN_EDGES, np.inf)[bin_indices]
        return {
            "filtered_ticks": self._flag_counts[FILTERED],
            "unproven_ticks": self._flag_counts[UNPROVEN],
            "late_ticks": self._flag_counts[LATE],
            "dropped_samples": self._dropped_sample_count,
            "latency_median": min(median, self._max_latency) or None,
            "latency_p99": min(p99, self._max_latency) or None,
            "latency_max": self._max_latency or None,
        }


def _map_values[Metrics: Mapping[str, object]](
    convert_value: Callable[[object], object], metrics: Metrics
) -> Metrics:
    return cast(Metrics, {key: convert_value(value) for key, value in metrics.items()})


def _make_json_safe(value: object) -> object:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _convert_none_to_nan(value: float | None) -> float:
    return math.nan if value is None else value
