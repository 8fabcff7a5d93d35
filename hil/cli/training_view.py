"""Training progress on stderr: a progress bar in a terminal, otherwise a periodic line of text."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from hil.cli.common import print_to_stderr

if TYPE_CHECKING:
    from hil.train.results import HistoryRow, ProgressCallback

_PRINT_INTERVAL = 5.0  # s


@contextmanager
def open_training_view() -> Iterator[ProgressCallback]:
    console, next_print_time, validation_text = Console(stderr=True), 0.0, ""
    progress_bar = Progress(
        BarColumn(bar_width=16),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task_id = progress_bar.add_task("starting; the first run compiles the simulator", total=None)

    def show_progress(row: HistoryRow) -> None:
        nonlocal next_print_time, validation_text
        if not math.isnan(row.get("validation", math.nan)):
            validation_text = f"  validation {row['validation']:,.6g}"
        metrics_text = f"return {row['return']:,.6g}  average {row['average']:,.6g}{validation_text}"
        if console.is_terminal:
            progress_bar.update(
                task_id, completed=row["iteration"], total=row["iterations"], description=metrics_text
            )
        elif time.monotonic() >= next_print_time:
            next_print_time = time.monotonic() + _PRINT_INTERVAL
            print_to_stderr(f"{row['iteration']}/{row['iterations']}  {row['seconds']:.1f} s  {metrics_text}")

    with progress_bar:
        yield show_progress
