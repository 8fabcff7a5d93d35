"""The table that `hil eval --suite robustness` prints."""

from typing import TYPE_CHECKING, Literal

from hil.cli.common import format_number, format_table

if TYPE_CHECKING:
    from hil.analysis.robustness import SuiteResult
    from hil.analysis.sensitivity import ParameterLimit

_MetricKey = Literal["iae", "steady_error", "steady_error_worst", "total_variation"]
_METRIC_ROWS: tuple[tuple[str, _MetricKey, int], ...] = (  # label, key, scale
    ("IAE, m s", "iae", 1),
    ("steady error, mm", "steady_error", 1000),
    ("  in the worst case", "steady_error_worst", 1000),
    ("total variation, N", "total_variation", 1),
)


def format_suite_table(result: SuiteResult) -> str:
    """Return one column per policy. Each cell ends in a space or `*`, so that the digits align."""
    policy_results = list(result["policies"].values())
    header = ["", *(f"{policy_name} " for policy_name in result["policies"])]
    metric_rows = [
        [label, *(format_number(policy_result[key], scale=scale) + " " for policy_result in policy_results)]
        for label, key, scale in _METRIC_ROWS
    ]
    safety_stop_row = [
        "safety stops",
        *(f"{policy_result['safety_stops']} " for policy_result in policy_results),
    ]
    limit_rows = [
        [
            f"{parameter_name.replace('_', ' ')}, {limit['unit']}",
            *(_format_limit(policy_result["limits"][parameter_name]) for policy_result in policy_results),
        ]
        for parameter_name, limit in policy_results[0]["limits"].items()
    ]
    lines = format_table([header, *metric_rows, safety_stop_row, *limit_rows])
    range_kind = "standard" if result["standard"] else "configured"
    return "\n".join(
        [
            f"{result['cases']} scenarios of {result['duration']:g} s, sampled from the {range_kind} ranges",
            *lines[: -len(limit_rows)],
            "One factor at a time: the most extreme value with no safety stop and a steady error within "
            f"{format_number(result['lost_at_steady_error'], scale=1000)} mm",
            *lines[-len(limit_rows) :],
            "  * the end of the search range",
        ]
    )


def _format_limit(limit: ParameterLimit) -> str:
    return format_number(limit["held"], "never") + ("*" if limit["lost"] is None else " ")
