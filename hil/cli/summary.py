"""The summary that `hil run` and `hil eval` print."""

import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hil.storage.run_format import RunRecord


def format_run_summary(record: RunRecord) -> str:
    """Return the outcome and main metrics of `record`."""
    lines = [
        f"{record['outcome'].capitalize()} after {record['ticks']} ticks.",
        format_late_ticks(record["late_ticks"]),
    ]
    if metrics := record["metrics"]:
        tracking_metrics = (
            _format_metric("return", metrics.get("return"), ",.0f", ""),
            _format_metric("IAE", metrics.get("iae"), ".4g", " m s"),
            _format_metric("undershoot", metrics.get("undershoot"), ".3g", " m"),
            _format_metric("settling time", metrics.get("settling_time"), ".3g", " s"),
            _format_metric("steady error", metrics.get("steady_error"), ".2g", " m"),
        )
        effort_metrics = (
            _format_metric("integral of u^2", metrics.get("effort"), ".4g", " N^2 s"),
            _format_metric("total variation", metrics.get("total_variation"), ".4g", " N"),
        )
        lines += [
            f"Tracking: {', '.join(tracking_metrics)}",
            f"Effort:   {', '.join(effort_metrics)}",
            f"Next:     hil report {shlex.quote(record['folder'])}",
        ]
    return "\n".join(lines)


def format_run_cause(record: RunRecord) -> list[str]:
    """Return the line for stderr that says why the run ended early, or no line."""
    return [f"{record['outcome']}: {record['cause']}"] if record["cause"] else []


def format_late_ticks(late_tick_count: int) -> str:
    return f"Timing:   {late_tick_count} late {'tick' if late_tick_count == 1 else 'ticks'}"


def _format_metric(label: str, value: float | None, format_spec: str, unit: str) -> str:
    return f"{label} none" if value is None else f"{label} {value:{format_spec}}{unit}"
