"""The content of trial.json and sweep.json. docs/sweeps.md defines the metrics."""

from typing import Any, Literal, TypedDict

# `return` is a keyword, so the class syntax cannot declare it.
_TrialReturn = TypedDict("_TrialReturn", {"return": float | None}, total=False)


class TrialMetrics(_TrialReturn, total=False):
    """A trial on a Gymnasium environment lacks `outcome` and the keys after it."""

    reached_at: int | None
    reached_seconds: float | None
    final_average: float
    best_average: float
    best_average_at: int
    iterations: int
    steps: int
    seconds: float
    cpu_seconds: float | None
    reached_steps: int | None
    fall: float
    outcome: str
    iae: float | None
    steady_error: float | None
    effort: float | None
    total_variation: float | None


class TrialRecord(TypedDict):
    """The content of trial.json."""

    format: int
    figures: TrialMetrics
    env: str | None
    config: dict[str, Any]


class TrialRow(TrialMetrics):
    """It has metrics only if `status` is `done`."""

    seed: int
    status: Literal["done", "failed", "pending"]
    folder: str
    error: str | None


class MetricStatistics(TypedDict):
    """One metric over the seeds of a cell. `low` and `high` bound the confidence interval of `mean`."""

    mean: float | None
    low: float | None
    high: float | None
    median: float | None


_CellReturn = TypedDict("_CellReturn", {"return": MetricStatistics})


class CellRow(_CellReturn):
    name: str
    settings: dict[str, Any]
    threshold: float | None
    seeds: int  # the number of finished trials
    failed: int
    reached: int
    reached_at: MetricStatistics
    reached_seconds: MetricStatistics
    reached_steps: MetricStatistics
    final_average: MetricStatistics
    best_average: MetricStatistics
    fall: MetricStatistics
    iae: MetricStatistics
    steady_error: MetricStatistics
    effort: MetricStatistics
    total_variation: MetricStatistics
    steps: MetricStatistics
    seconds: MetricStatistics
    cpu_seconds: MetricStatistics
    trials: list[TrialRow]


class SweepResult(TypedDict):
    """The content of sweep.json."""

    format: int
    name: str
    folder: str
    failed: int
    cells: list[CellRow]
