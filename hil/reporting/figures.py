"""The report's figures. Several runs share the same axes wherever that stays legible."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hil.analysis.response import SETTLING_BAND, FloatArray
from hil.reporting.inputs import FLAG_DESCRIPTIONS, RunData, TrainingData
from hil.reporting.plotting import (
    COLORS,
    GUIDE_COLOR,
    create_panels,
    downsample_series,
    finalize_figure,
    use_plot_style,
)
from hil.reporting.simulation import MAX_SIMULATED_TICKS
from hil.safety.bounds import compute_envelope
from hil.safety.envelope import Envelope, can_stop_below

_MAX_TRANSIENT_COUNT = 6
_SETTLING_TIME_FACTOR = 2.0  # a transient is plotted for this multiple of its settling time
_UNSETTLED_TICK_COUNT = 300  # plotted for a step that never settles
_MAX_PHASE_LINE_ROWS = 20_000  # a longer run is plotted as one point per visited grid cell
_PHASE_GRID_SIZE = 400
_TIME_LABEL, _POSITION_LABEL, _FORCE_LABEL = "time (s)", "position (m)", "force (N)"


class SavedFigure(NamedTuple):
    title: str
    caption: str
    png_path: Path
    pdf_path: Path


class _CaptionedFigure(NamedTuple):
    file_stem: str
    title: str
    caption: str
    figure: Figure


def save_figures(
    runs: Sequence[RunData], trainings: Sequence[TrainingData], output_directory: Path
) -> list[SavedFigure]:
    """Plot `runs` and `trainings`, and save each figure in `output_directory` as PNG and PDF."""
    saved_figures = []
    with use_plot_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables still show the name
        for file_stem, title, caption, figure in _generate_figures(runs, trainings):
            png_path, pdf_path = output_directory / f"{file_stem}.png", output_directory / f"{file_stem}.pdf"
            figure.savefig(png_path, pil_kwargs={"compress_level": 3})
            figure.savefig(pdf_path)
            saved_figures.append(SavedFigure(title, caption, png_path, pdf_path))
    return saved_figures


def _generate_figures(
    runs: Sequence[RunData], trainings: Sequence[TrainingData]
) -> Iterator[_CaptionedFigure]:
    if nonempty_runs := [run for run in runs if run.tick_count]:
        yield from _generate_run_figures(nonempty_runs)
    if trainings:
        caption = "Each return (pale) and the moving average. On the right, the top 75 % of the averages."
        yield _CaptionedFigure("learning", "Learning curve", caption, _plot_learning_curves(trainings))


def _generate_run_figures(runs: Sequence[RunData]) -> Iterator[_CaptionedFigure]:
    yield _CaptionedFigure("position", "Position and reference", "", _plot_tracking(runs))
    step_times = sorted({t for run in runs for step in run.metrics["steps"] if (t := step["t"]) is not None})
    if step_times:
        caption = "The shaded band is 2 % of the step."
        if len(step_times) > _MAX_TRANSIENT_COUNT:
            caption += f" These are the first {_MAX_TRANSIENT_COUNT}."
        figure = _plot_transients(runs, step_times[:_MAX_TRANSIENT_COUNT])
        yield _CaptionedFigure("transients", "Transients", caption, figure)
    caption = "The policy's output, and the force applied after saturation, the safety filter and the delay."
    yield _CaptionedFigure("force", "Requested and applied force", caption, _plot_forces(runs))
    yield _CaptionedFigure("effort", "Cumulative effort", "", _plot_effort(runs))
    caption = "The guard stops a run at the envelope's boundary, where the worst-case plant can just brake."
    yield _CaptionedFigure("phase", "Phase plane and safety envelope", caption, _plot_phase_plane(runs))
    caption = "Latency is the host's time from a sample to its force. A simulated run has none."
    yield _CaptionedFigure("timing", "Timing and events", caption, _plot_timing(runs))
    if simulated_runs := [run for run in runs if run.simulated_log is not None]:
        caption = "The same policy and reference on the configured model. A difference shows model mismatch."
        if any(run.tick_count > MAX_SIMULATED_TICKS for run in simulated_runs):
            caption += f" Only the first {MAX_SIMULATED_TICKS} ticks are simulated."
        yield _CaptionedFigure(
            "simulation", "Simulated and measured position", caption, _plot_simulation(runs)
        )


def _assign_colors(runs: Sequence[RunData]) -> Iterator[tuple[RunData, str]]:
    return zip(runs, cycle(COLORS))


def _draw_position(axes: Axes, run: RunData, color: str, row_slice: slice = slice(None)) -> None:
    t, r, x = (run.log[name][row_slice] for name in "trx")
    axes.plot(
        *downsample_series(t, r),
        color=GUIDE_COLOR,
        linestyle="--",
        linewidth=0.9,
        drawstyle="default" if run.log["slope"][row_slice].any() else "steps-post",
        label="reference",
    )
    axes.plot(*downsample_series(t, x), color=color, label=run.name)


def _extract_applied_force(run: RunData, row_slice: slice = slice(None)) -> tuple[FloatArray, FloatArray]:
    """Return downsampled times and forces. `u_applied` of a row results from the previous row's command."""
    forces = np.append(run.log["u_applied"][1:], run.log["u"][-1])
    return downsample_series(run.log["t"][row_slice] + run.config.loop.actuation_delay, forces[row_slice])


def _plot_tracking(runs: Sequence[RunData]) -> Figure:
    figure, (position_axes, error_axes) = create_panels(2, height=2.1, has_shared_x_axis=True)
    for run, color in _assign_colors(runs):
        _draw_position(position_axes, run, color)
        error_series = downsample_series(run.log["t"], np.abs(run.log["r"] - run.log["x"]))
        error_axes.plot(*error_series, color=color, linewidth=0.9)
    position_axes.set(ylabel=_POSITION_LABEL)
    # Linear below a ten-thousandth of the travel, where an encoder can read an error of exactly zero.
    linear_threshold = 10 ** np.floor(np.log10(runs[0].config.limits.travel / 1e4))
    error_axes.set_yscale("symlog", linthresh=linear_threshold, linscale=0.5)
    error_axes.yaxis.set_major_formatter("{x:g}")
    error_axes.set(xlabel=_TIME_LABEL, ylabel="absolute error (m)", ylim=(0, None))
    return finalize_figure(figure)


def _plot_transients(runs: Sequence[RunData], step_times: list[float]) -> Figure:
    figure, panels = create_panels(len(step_times), 2, height=2.6 if len(step_times) == 1 else 1.9)
    for step_time, position_axes, force_axes in zip(step_times, panels[::2], panels[1::2], strict=True):
        transients = [
            (run, color, step)
            for run, color in _assign_colors(runs)
            for step in run.metrics["steps"]
            if step["t"] == step_time
        ]
        plot_duration = max(
            _UNSETTLED_TICK_COUNT * run.config.loop.period
            if step["settling_time"] is None
            else _SETTLING_TIME_FACTOR * step["settling_time"] + 10 * run.config.loop.period
            for run, _, step in transients
        )
        for run, color, step in transients:
            end_time = step_time + min(plot_duration, step["duration"] or 0.0)
            time_range = np.array([step_time, end_time]) - run.config.loop.period / 2
            start_index, end_index = run.log["t"].searchsorted(time_range)
            row_slice = slice(start_index, max(end_index, start_index + 1))
            _draw_position(position_axes, run, color, row_slice)
            force_axes.plot(*_extract_applied_force(run, row_slice), color=color, drawstyle="steps-post")
        _, _, first_step = transients[0]
        origin, target = first_step["from"], first_step["to"]
        if origin is not None and target is not None:
            tolerance = SETTLING_BAND * abs(target - origin)
            position_axes.axhspan(
                target - tolerance, target + tolerance, color=GUIDE_COLOR, alpha=0.15, linewidth=0
            )
        position_axes.set(ylabel=_POSITION_LABEL)
        force_axes.set(ylabel="applied force (N)")
    for axes in panels[-2:]:
        axes.set(xlabel=_TIME_LABEL)
    return finalize_figure(figure)


def _plot_forces(runs: Sequence[RunData]) -> Figure:
    figure, panels = create_panels(len(runs), height=2.8 if len(runs) == 1 else 1.7, has_shared_x_axis=True)
    for (run, color), axes in zip(_assign_colors(runs), panels, strict=True):
        axes.plot(
            *downsample_series(run.log["t"], run.log["u_policy"]),
            color="#bbbbbb",
            linewidth=2.2,
            drawstyle="steps-post",
            label="requested",
        )
        axes.plot(
            *_extract_applied_force(run),
            color=color,
            linewidth=0.9,
            drawstyle="steps-post",
            label=f"applied, {run.name}",
        )
        for force_limit in (-run.config.limits.force, run.config.limits.force):
            axes.axhline(force_limit, color=GUIDE_COLOR, linestyle=":", linewidth=0.9, label="limit")
        axes.set(ylabel=_FORCE_LABEL)
    panels[-1].set(xlabel=_TIME_LABEL)
    return finalize_figure(figure)


def _plot_effort(runs: Sequence[RunData]) -> Figure:
    figure, (effort_axes, variation_axes) = create_panels(1, 2, height=2.6)
    for run, color in _assign_colors(runs):
        t, u = run.log["t"], np.nan_to_num(run.log["u"])
        effort_series = downsample_series(t, np.append(0, np.cumsum(u[:-1] ** 2 * np.diff(t))))
        effort_axes.plot(*effort_series, color=color, label=run.name)
        variation_axes.plot(*downsample_series(t, np.cumsum(np.abs(np.diff(u, prepend=u[0])))), color=color)
    effort_axes.set(xlabel=_TIME_LABEL, ylabel="integral of u² (N² s)", ylim=(0, None))
    variation_axes.set(xlabel=_TIME_LABEL, ylabel="total variation of u (N)", ylim=(0, None))
    return finalize_figure(figure)


def _plot_phase_plane(runs: Sequence[RunData]) -> Figure:
    figure, (axes,) = create_panels(height=3.6)
    for envelope in dict.fromkeys(compute_envelope(run.config) for run in runs):
        positions = np.linspace(envelope.position_min, envelope.position_max, 200).tolist()
        axes.fill_between(
            positions,
            [-_find_max_safe_speed(envelope, -envelope.position_min, -x) for x in positions],
            [_find_max_safe_speed(envelope, envelope.position_max, x) for x in positions],
            facecolor="#009e7314",
            edgecolor=GUIDE_COLOR,
            linewidth=0.8,
            label="safety envelope",
        )
    for run, color in _assign_colors(runs):
        x, v = run.log["x"], run.log["v"]
        if run.tick_count <= _MAX_PHASE_LINE_ROWS:
            axes.plot(x, v, color=color, label=run.name)
        else:
            axes.plot(
                *_downsample_to_grid(x, v), ".", markersize=1.5, color=color, label=run.name, rasterized=True
            )
        axes.plot(x[0], v[0], "o", color=color, markersize=4)
    axes.set(xlabel=_POSITION_LABEL, ylabel="velocity (m/s)")
    return finalize_figure(figure)


def _downsample_to_grid(x: FloatArray, v: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return one sample for each visited cell of a grid over the phase plane."""
    x_indices, v_indices = (
        np.rint((values - values.min()) / (np.ptp(values) or 1) * _PHASE_GRID_SIZE).astype(int)
        for values in (x, v)
    )
    row_index_by_cell = np.full((_PHASE_GRID_SIZE + 1) ** 2, -1)
    row_index_by_cell[x_indices * (_PHASE_GRID_SIZE + 1) + v_indices] = np.arange(len(x))
    row_indices = row_index_by_cell[row_index_by_cell >= 0]
    return x[row_indices], v[row_indices]


def _find_max_safe_speed(envelope: Envelope, limit: float, x: float) -> float:
    """Bisect for the highest speed at `x` from which the plant can stop below `limit`."""
    safe_speed, unsafe_speed = 0.0, 1e6
    for _ in range(40):
        speed = 0.5 * (safe_speed + unsafe_speed)
        if can_stop_below(envelope, limit, x, speed):
            safe_speed = speed
        else:
            unsafe_speed = speed
    return safe_speed


def _plot_timing(runs: Sequence[RunData]) -> Figure:
    has_latency = any(run.log["latency"].any() for run in runs)
    figure, panels = create_panels(1 + has_latency, height=1.9, has_shared_x_axis=True)
    event_axes = panels[-1]
    for run_index, (run, color) in enumerate(_assign_colors(runs)):
        t, flags = run.log["t"], run.log["flags"].astype(np.int64)
        if run.log["latency"].any():
            latency_series = downsample_series(t, 1000 * run.log["latency"])
            panels[0].plot(*latency_series, color=color, linewidth=0.7, label=run.name)
            panels[0].set(ylabel="latency (ms)")
        event_masks = [flags & flag > 0 for flag in FLAG_DESCRIPTIONS]
        event_masks.append(np.diff(t, append=t[-1]) > 1.5 * run.config.loop.period)
        for event_index, event_mask in enumerate(event_masks):
            times, indicators = downsample_series(t, event_mask.astype(float))
            marker_y = event_index + 0.7 * ((run_index + 0.5) / len(runs) - 0.5)
            event_axes.plot(
                times[indicators > 0],
                indicators[indicators > 0] * marker_y,
                "|",
                color=color,
                markersize=12 / len(runs) ** 0.7,
                label=run.name,
            )
    event_labels = [*FLAG_DESCRIPTIONS.values(), "sample dropped"]
    event_axes.set_yticks(range(len(event_labels)), event_labels)
    end_time = max(run.log["t"][-1] + run.config.loop.period for run in runs)
    event_axes.set(
        xlabel=_TIME_LABEL, xlim=(-0.01 * end_time, 1.01 * end_time), ylim=(len(event_labels) - 0.5, -0.5)
    )
    return finalize_figure(figure)


def _plot_simulation(runs: Sequence[RunData]) -> Figure:
    figure, (position_axes, residual_axes) = create_panels(2, height=2.1, has_shared_x_axis=True)
    for run, color in _assign_colors(runs):
        if run.simulated_log is None:
            continue
        t, simulated_x = run.simulated_log["t"], run.simulated_log["x"]
        measured_x = np.interp(t, run.log["t"], run.log["x"])
        position_axes.plot(
            *downsample_series(t, measured_x),
            color=color,
            linewidth=2.5,
            alpha=0.5,
            label=f"measured, {run.name}",
        )
        position_axes.plot(
            *downsample_series(t, simulated_x),
            color="black",
            linestyle="--",
            linewidth=0.8,
            label="simulated",
        )
        residual_axes.plot(*downsample_series(t, measured_x - simulated_x), color=color)
    position_axes.set(ylabel=_POSITION_LABEL)
    residual_axes.set(xlabel=_TIME_LABEL, ylabel="measured - simulated (m)")
    return finalize_figure(figure)


def _plot_learning_curves(trainings: Sequence[TrainingData]) -> Figure:
    figure, (overview_axes, detail_axes) = create_panels(1, 2, height=3.0)
    for training, color in zip(trainings, cycle(COLORS)):
        history = training.history
        threshold = training.summary.get("threshold") if training.summary else None
        for axes, x_values in ((overview_axes, history["iteration"]), (detail_axes, history["seconds"])):
            axes.plot(*downsample_series(x_values, history["return"]), color=color, alpha=0.3, linewidth=0.7)
            axes.plot(*downsample_series(x_values, history["average"]), color=color, label=training.name)
            if isinstance(threshold, int | float):
                axes.axhline(threshold, color=GUIDE_COLOR, linestyle=":", linewidth=0.9, label="threshold")
    averages = np.concatenate([training.history["average"] for training in trainings])
    if len(finite_averages := averages[np.isfinite(averages)]):
        lower_quartile, maximum = np.quantile(finite_averages, [0.25, 1])
        if (value_range := maximum - lower_quartile) > 0:
            detail_axes.set(ylim=(lower_quartile - 0.1 * value_range, maximum + 0.3 * value_range))
    overview_axes.set(xlabel="generation or episode", ylabel="return")
    detail_axes.set(xlabel="training time (s)")
    return finalize_figure(figure)
