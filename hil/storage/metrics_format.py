"""The key `metrics` of run.json. docs/reports.md defines each metric; one that is undefined is None."""

from typing import TypedDict

# The keys `return` and `from` are Python keywords, so they need the functional syntax.
_ReturnMetric = TypedDict("_ReturnMetric", {"return": float | None})
_StepDefinition = TypedDict("_StepDefinition", {"t": float | None, "from": float | None, "to": float | None})


class IntervalMetrics(_ReturnMetric):
    """Tracking and effort over a time interval: the whole run or one step."""

    duration: float | None
    final_position: float | None
    final_reference: float | None
    final_error: float | None
    mae: float | None
    rmse: float | None
    iae: float | None
    ise: float | None
    max_error: float | None
    effort: float | None
    impulse: float | None
    peak_force: float | None
    rms_force: float | None
    total_variation: float | None
    saturated_share: float | None
    work: float | None
    absolute_work: float | None


class ResponseMetrics(TypedDict):
    """The response to one step. For a run, the worst over all steps, and the mean `steady_error`."""

    undershoot: float | None
    overshoot_percent: float | None
    rise_time: float | None
    settling_time: float | None
    steady_error: float | None


class TimingMetrics(TypedDict):
    filtered_ticks: int | None
    unproven_ticks: int | None
    late_ticks: int | None
    dropped_samples: int | None
    latency_median: float | None
    latency_p99: float | None
    latency_max: float | None


class StepMetrics(_StepDefinition, IntervalMetrics, ResponseMetrics):
    """One step of the reference. `to` is None while the reference moves."""

    peak_time: float | None


class StepSummary(ResponseMetrics):
    step_count: int
    steps: list[StepMetrics]  # only the first steps, so possibly fewer than `step_count`


class RunMetrics(IntervalMetrics, TimingMetrics, StepSummary):
    """All metrics of a run."""
