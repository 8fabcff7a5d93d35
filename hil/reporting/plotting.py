"""The common style and layout of all figures, and peak-preserving downsampling."""

from contextlib import AbstractContextManager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hil.analysis.response import FloatArray

# The Okabe-Ito palette, which colour-blind readers can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#000000")
GUIDE_COLOR = "#444444"
_BUCKET_COUNT = 1500  # about one per horizontal pixel
_FIGURE_WIDTH = 8.0  # inches


def use_plot_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a $ in a run name must not start math mode
            "text.usetex": False,
            "font.size": 9,
            "axes.grid": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 9,
            "axes.xmargin": 0.01,
            "grid.color": "#e6e6e6",
            "lines.linewidth": 1.2,
            "legend.frameon": False,
            "savefig.dpi": 170,
            "pdf.fonttype": 42,  # journals reject the default, Type 3
        }
    )


def create_panels(
    row_count: int = 1, column_count: int = 1, height: float = 3.0, has_shared_x_axis: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in row-major order.

    Args:
        row_count: The number of rows of axes.
        column_count: The number of columns of axes.
        height: The height of each row, in inches.
        has_shared_x_axis: Whether all axes share their x axis.
    """
    figure = Figure(figsize=(_FIGURE_WIDTH, row_count * height + 0.3), layout="constrained")
    return figure, list(
        figure.subplots(row_count, column_count, squeeze=False, sharex=has_shared_x_axis).ravel()
    )


def finalize_figure(figure: Figure) -> Figure:
    """Add one legend for all axes, and freeze the layout so that it is not recomputed for each format."""
    artists = (artist for axes in figure.axes for artist in (*axes.lines, *axes.collections, *axes.patches))
    entries = {str(artist.get_label()): artist for artist in artists}
    entries = {label: artist for label, artist in entries.items() if label and not label.startswith("_child")}
    if entries:
        # Matplotlib hides a label that starts with an underscore.
        labels = [f" {label}" for label in entries]
        column_count = max(1, min(len(labels), 110 // (max(map(len, labels)) + 8)))
        figure.legend(entries.values(), labels, loc="outside upper center", ncols=column_count)
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def downsample_series(t: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return few enough points of `values` over `t` to plot quickly, including every visible peak."""
    indices = _find_extreme_indices(values)
    return t[indices], values[indices]


def _find_extreme_indices(values: FloatArray) -> NDArray[np.intp]:
    """Return the indices of both end points, and of the minimum and maximum of each bucket."""
    bucket_size = len(values) // _BUCKET_COUNT + 1
    if bucket_size <= 2:
        return np.arange(len(values))
    buckets = np.pad(values, (0, -len(values) % bucket_size), "edge").reshape(-1, bucket_size)
    is_nan = np.isnan(buckets)
    bucket_offsets = bucket_size * np.arange(len(buckets))
    min_indices = bucket_offsets + np.where(is_nan, np.inf, buckets).argmin(1)
    max_indices = bucket_offsets + np.where(is_nan, -np.inf, buckets).argmax(1)
    last_index = len(values) - 1
    return np.unique(np.concatenate([min_indices, max_indices, [0, last_index]]).clip(max=last_index))
