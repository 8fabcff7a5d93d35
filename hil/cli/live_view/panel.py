"""The text of the live view."""

import math

from rich.text import Text

from hil.config import Config
from hil.control.step import FILTERED, SATURATED, UNPROVEN
from hil.numeric import clamp
from hil.protocol.messages import State, Status
from hil.runtime.run_state import SharedRunState
from hil.storage.run_format import LogRow

_CHART_HEIGHT = 9  # lines
_CHART_DURATION = 12.0  # s
_MAX_CHART_WIDTH = 60  # columns
_LABEL_WIDTH = 9  # columns
_BAR_GLYPHS = "▁▂▃▄▅▆▇█"
_STATE_STYLES = {State.RUNNING: "bold green", State.IDLE: "bold", State.HOLDING: "bold red"}
_FLAG_LABELS = ((UNPROVEN, "braking"), (FILTERED, "filtered"), (SATURATED, "saturated"))


def format_status_line(run_state: SharedRunState, status: Status) -> str:
    line = f"{status.state.name:<8}  x {status.x:.4f} m"
    if status.state == State.RUNNING and run_state.recent_rows:
        row = run_state.recent_rows[-1]
        return (
            f"{line}  r {row.observation.r:.4f} m  u {row.commanded_force:+.3f} N  t {row.t:.1f} s  "
            f"late {run_state.late_tick_count}"
        )
    return f"{line}  {run_state.wait_message}".rstrip()


def render_panel(
    run_state: SharedRunState, status: Status, config: Config, title: str, terminal_width: int
) -> Text:
    limits, rows = config.limits, list(run_state.recent_rows)
    chart_width = int(clamp(terminal_width - _LABEL_WIDTH - 2, 10, _MAX_CHART_WIDTH))
    stride = max(1, round(_CHART_DURATION * config.loop.rate / _MAX_CHART_WIDTH))
    # Decimate by tick index, so that successive frames plot the same ticks and scroll without flicker.
    chart_rows = [
        row for row in rows[-chart_width * stride :] if round(row.t * config.loop.rate) % stride == 0
    ]

    text = Text(no_wrap=True, overflow="crop")
    text.append(status.state.name, _STATE_STYLES.get(status.state, "bold yellow"))
    elapsed_time = rows[-1].t if rows else 0
    text.append(f"  {elapsed_time:.1f} of {config.task.duration:g} s  {title}  {run_state.wait_message}")
    if status.fault:
        text.append(f"  fault {status.fault.name}", "bold red")
    text.append(f"\n{_render_position_chart(chart_rows, config)}")
    force_bars = "".join(
        _BAR_GLYPHS[_quantize_value(row.commanded_force, -limits.force, limits.force, len(_BAR_GLYPHS))]
        for row in chart_rows
    )
    text.append(f"{_format_line_prefix('force')} │{force_bars}")

    text.append(f"{_format_line_prefix('position')}  {status.x:.4f} m  {status.v:+.3f} m/s")
    is_running = bool(rows) and status.state == State.RUNNING
    if is_running:
        observation = rows[-1].observation
        text.append(f"   reference {observation.r:.4f} m   error {observation.e * 1000:+.1f} mm")
    text.append(f"{_format_line_prefix('force')}  {status.applied_force:+.3f} of ±{limits.force:g} N  ")
    if is_running:
        text.append(next((label for flag, label in _FLAG_LABELS if rows[-1].flags & flag), ""), "bold yellow")
    lower_margin, upper_margin = status.x - limits.position_min, limits.position_max - status.x
    text.append(f"{_format_line_prefix('margins')}  {lower_margin:.3f} m below, {upper_margin:.3f} m above")
    text.append(f"{_format_line_prefix('timing')}  ")
    if rows:
        max_latency = max(row.latency for row in rows[-100:])
        text.append(f"latency {rows[-1].latency * 1000:.2f} ms, recent maximum {max_latency * 1000:.2f} ms, ")
        text.append(f"{run_state.late_tick_count} late", "bold red" if run_state.late_tick_count else "")
    key_help = (
        "parking; press again to exit without waiting"
        if run_state.stop_request_count
        else "↑ ↓ move the reference, q stops"
    )
    return text.append(f"{_format_line_prefix('keys')}  {key_help}", "dim")


def _format_line_prefix(label: str) -> str:
    return f"\n{label:>{_LABEL_WIDTH}}"


def _render_position_chart(rows: list[LogRow], config: Config) -> str:
    """Plot x as dots over r as a line, with the vertical axis scaled to the range of both in `rows`."""
    positions = [position for row in rows for position in (row.observation.x, row.observation.r)]
    positions = positions or [config.task.start]
    axis_center = (min(positions) + max(positions)) / 2
    half_range = max(max(positions) - axis_center, config.limits.travel / 600)
    axis_min, axis_max = axis_center - half_range, axis_center + half_range
    grid = [[" "] * len(rows) for _ in range(_CHART_HEIGHT)]
    for column_index, row in enumerate(rows):
        for position, marker in ((row.observation.r, "─"), (row.observation.x, "●")):
            grid[_quantize_value(position, axis_min, axis_max, _CHART_HEIGHT)][column_index] = marker
    axis_labels = {0: f"{axis_min:.3f} m", _CHART_HEIGHT - 1: f"{axis_max:.3f} m"}
    lines = [
        f"{axis_labels.get(line_index, ''):>{_LABEL_WIDTH}} │{''.join(cells)}"
        for line_index, cells in enumerate(grid)
    ]
    return "\n".join(reversed(lines))


def _quantize_value(value: float, minimum: float, maximum: float, level_count: int) -> int:
    """Return the index of the nearest of `level_count` evenly spaced levels. NaN gives 0."""
    fraction = clamp((value - minimum) / (maximum - minimum), 0.0, 1.0)
    return 0 if math.isnan(fraction) else round(fraction * (level_count - 1))
