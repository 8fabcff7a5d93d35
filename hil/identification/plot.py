"""Plot the model's response over the measurement."""

from pathlib import Path

import numpy as np

from hil.identification.model import ModelResponse
from hil.identification.recording import Recording
from hil.identification.results import IdentifiedModel
from hil.reporting.plotting import COLORS, create_panels, downsample_series, finalize_figure, use_plot_style
from hil.storage.files import open_atomically

_MAX_CYCLE_COUNT = 25  # more cycles cannot be resolved at the figure's width
_MIN_ROW_COUNT = 200


def plot_fit(recording: Recording, model: IdentifiedModel, response: ModelResponse, path: Path) -> None:
    """Plot the first contiguous simulated segment. The suffix of `path` selects the file format."""
    t, u, x, *_ = recording
    row_indices = np.flatnonzero(np.isfinite(response.x))
    gap_indices = np.flatnonzero(np.diff(row_indices) > 2 * np.diff(row_indices).min())
    row_indices = row_indices[: gap_indices[0] + 1] if len(gap_indices) else row_indices
    if frequency := model["natural_frequency"]:
        end_time = t[row_indices[0]] + _MAX_CYCLE_COUNT * 2 * np.pi / frequency
        row_indices = row_indices[: max(int(t[row_indices].searchsorted(end_time)), _MIN_ROW_COUNT)]
    row_range = slice(row_indices[0], row_indices[-1] + 1)
    with use_plot_style():
        figure, (position_axes, error_axes, *_) = create_panels(
            2 if u is None else 3, height=2.0, has_shared_x_axis=True
        )
        position_axes.plot(
            *downsample_series(t[row_range], x[row_range]), color="#bbbbbb", linewidth=3, label="measured"
        )
        for simulated_x, color, label in (
            (response.x[row_indices], COLORS[0], "model"),
            (response.validation_x[row_indices], COLORS[1], "model, on held-out data"),
        ):
            position_axes.plot(t[row_indices], simulated_x, color=color, label=label)
            error_axes.plot(t[row_indices], simulated_x - x[row_indices], color=color)
        warning = "" if model["trustworthy"] else ": NOT TRUSTWORTHY"
        position_axes.set(
            ylabel="position", title=f"error on held-out data {model['fit_error']:.1%}{warning}"
        )
        error_axes.set(ylabel="model minus measured")
        bottom_axes = figure.axes[-1]
        if u is not None:
            u_times = recording.get_force_times()
            is_shown = (u_times >= t[row_indices[0]]) & (u_times <= t[row_indices[-1]])
            bottom_axes.plot(
                *downsample_series(u_times[is_shown], u[is_shown]), color=COLORS[2], drawstyle="steps-post"
            )
            bottom_axes.set(ylabel="force")
        bottom_axes.set(xlabel="time (s)")
        with open_atomically(path) as file:
            finalize_figure(figure).savefig(file, format=path.suffix[1:].lower())
