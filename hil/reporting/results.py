"""The result of `hil report`, as printed by `--json`."""

from typing import NotRequired, TypedDict

from hil.storage.metrics_format import RunMetrics
from hil.storage.run_format import RunEvent


class RunReport(TypedDict):
    name: str
    folder: str
    policy: str | None
    port: str | None  # None for a simulated run
    outcome: str | None
    cause: str | None
    ticks: int
    metrics: RunMetrics
    events: list[RunEvent]


class TrainingReport(TypedDict):
    """A finished training also has every other key of summary.json. A non-finite number is None."""

    name: str
    folder: str
    # From the last row of history.csv.
    iterations: float | None
    seconds: float | None
    steps: float | None
    final_average: float | None
    # From summary.json.
    algo: NotRequired[str]
    seed: NotRequired[int]
    threshold: NotRequired[float | None]
    reached_at: NotRequired[int | None]
    policy_return: NotRequired[float | None]


class ReportResult(TypedDict):
    page: str  # the path of the HTML file
    figures: list[str]  # the paths of the PNG and PDF files
    notices: list[str]  # runs that ended early or could not be simulated
    runs: list[RunReport]
    trainings: list[TrainingReport]
