"""Learning curves: one figure compares the cells, and another shows the seeds of each cell."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogFormatter

from hil.storage.run_reader import Columns
from hil.storage.training_directory import COMMON_HISTORY_COLUMNS, read_history
from hil.sweep.results import CellRow

_MAX_COMPARED_CELL_COUNT = 10  # the number of distinct colours
_MAX_PANEL_COUNT = 24
_POINT_COUNT = 400
_X_LABELS_BY_COLUMN = {"steps": "environment steps", "seconds": "seconds of training"}
_PLOT_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 9,
}


class _CellCurves(NamedTuple):
    row: CellRow
    histories: list[Columns]  # one per finished trial


def write_learning_curves(title: str, cell_rows: Sequence[CellRow], report_directory: Path) -> None:
    """Write curves.png and seeds.png. Above the cell limit, plot the cells with the highest final average."""
    finished_rows = [row for row in cell_rows if row["seeds"]]
    if not finished_rows:
        return
    cells = [
        _CellCurves(finished_rows[index], _read_downsampled_histories(finished_rows[index]))
        for index in _find_best_indices(finished_rows, _MAX_PANEL_COUNT)
    ]
    compared_indices = _find_best_indices([cell.row for cell in cells], _MAX_COMPARED_CELL_COUNT)
    with mpl.rc_context(_PLOT_STYLE):
        comparison_figure = _plot_comparison(
            title, [cells[index] for index in compared_indices], len(finished_rows)
        )
        comparison_figure.savefig(report_directory / "curves.png", dpi=110)
        _plot_seeds(cells).savefig(report_directory / "seeds.png", dpi=110)


def _find_best_indices(cell_rows: Sequence[CellRow], max_count: int) -> list[int]:
    """Return, in ascending order, the indices of the rows with the highest final average."""
    ranking = sorted(
        range(len(cell_rows)), key=lambda index: -(cell_rows[index]["final_average"]["mean"] or 0.0)
    )
    return sorted(ranking[:max_count])


def _read_downsampled_histories(cell_row: CellRow) -> list[Columns]:
    histories = []
    for trial_row in cell_row["trials"]:
        if trial_row["status"] == "done":
            history = read_history(Path(trial_row["folder"]))
            row_numbers = np.geomspace(1, len(history["iteration"]), 4 * _POINT_COUNT)
            row_indices = np.unique(row_numbers.round().astype(int)) - 1
            histories.append({name: history[name][row_indices] for name in COMMON_HISTORY_COLUMNS})
    return histories


def _plot_comparison(title: str, cells: Sequence[_CellCurves], total_cell_count: int) -> Figure:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    panels = figure.subplots(1, len(_X_LABELS_BY_COLUMN), sharey=True)
    for panel, (column_name, x_label) in zip(panels, _X_LABELS_BY_COLUMN.items(), strict=True):
        for cell in cells:
            _plot_median_and_range(panel, cell.histories, column_name)
        panel.set(xlabel=x_label, xscale="log")
        panel.xaxis.set_major_formatter(EngFormatter(sep="") if column_name == "steps" else "{x:g}")
        panel.xaxis.set_minor_formatter(LogFormatter())
    figure.legend(
        panels[0].get_lines(),
        [f"{cell.row['name']:.60} (n = {cell.row['seeds']})" for cell in cells],
        loc="outside right center",
        frameon=False,
    )
    for panel in panels:
        _format_return_axis(panel, cells)
    panels[0].set_ylabel("moving average of the return")
    title_suffix = f", best {len(cells)} of {total_cell_count} cells" if len(cells) < total_cell_count else ""
    figure.suptitle(f"{title}: median and range of n seeds{title_suffix}")
    return figure


def _plot_median_and_range(panel: Axes, histories: Sequence[Columns], column_name: str) -> None:
    x_min = max(min(history[column_name][0] for history in histories), 1e-3)
    x_grid = np.geomspace(x_min, max(history[column_name][-1] for history in histories), _POINT_COUNT)
    curves = [np.interp(x_grid, history[column_name], history["average"]) for history in histories]
    (line,) = panel.plot(x_grid, np.median(curves, axis=0), linewidth=1.4)
    y_range = np.min(curves, axis=0), np.max(curves, axis=0)
    panel.fill_between(x_grid, *y_range, color=line.get_color(), alpha=0.12, linewidth=0)


def _plot_seeds(cells: Sequence[_CellCurves]) -> Figure:
    column_count = math.ceil(math.sqrt(len(cells)))
    row_count = math.ceil(len(cells) / column_count)
    figure = Figure(figsize=(2 + 3.5 * column_count, 1 + 2.3 * row_count), layout="constrained")
    first_panel = None
    for panel_number, cell in enumerate(cells, start=1):
        panel = figure.add_subplot(row_count, column_count, panel_number, sharey=first_panel)
        first_panel = first_panel or panel
        for history in cell.histories:
            panel.plot(history["iteration"], history["average"], linewidth=0.9)
        panel.set_title(f"{cell.row['name']:.50}", fontsize=9)
        _format_return_axis(panel, [cell])
    figure.supxlabel("generation or episode; one line per seed", fontsize=9)
    figure.supylabel("moving average of the return", fontsize=9)
    return figure


def _format_return_axis(panel: Axes, cells: Sequence[_CellCurves]) -> None:
    panel.yaxis.set_major_formatter(EngFormatter(sep=""))
    for threshold in {cell.row["threshold"] for cell in cells}:
        if threshold is not None:
            panel.axhline(threshold, color="0.3", linestyle="--", linewidth=0.8)
