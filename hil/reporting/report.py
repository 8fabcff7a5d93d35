"""Assemble a report: load the directories, compute the result, and write the figures and the page."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from hil.errors import BadInput
from hil.reporting import inputs, page
from hil.reporting.inputs import RunData, TrainingData
from hil.reporting.results import ReportResult, RunReport, TrainingReport
from hil.reporting.simulation import add_simulation
from hil.reporting.tables import replace_unprintable_characters
from hil.storage.files import OutputExistsError
from hil.storage.run_format import RunOutcome

_MAX_DIRECTORY_COUNT = 16
_MAX_NAME_LENGTH = 60


def write_report(directories: Sequence[Path], page_path: Path | None) -> ReportResult:
    """Write the page and its figures.

    Args:
        directories: Run and training directories. Duplicates are ignored.
        page_path: The HTML file. None selects a file in the first directory.
    """
    directories = list(dict.fromkeys(directories))
    if not 0 < len(directories) <= _MAX_DIRECTORY_COUNT:
        raise BadInput(f"a report takes 1 to {_MAX_DIRECTORY_COUNT} directories, not {len(directories)}")
    names = _create_display_names(directories)
    runs, trainings = [], []
    for name, directory in zip(names, directories, strict=True):
        if inputs.is_training_directory(directory):
            trainings.append(inputs.load_training_data(name, directory))
        else:
            runs.append(inputs.load_run_data(name, directory))
    if page_path is None:
        page_path = directories[0] / ("report.html" if len(directories) == 1 else "comparison.html")
    figure_directory = _prepare_report_directory(page_path)

    notices = [notice for run in runs if (notice := _describe_early_termination(run))]
    for index, run in enumerate(runs):
        if run.stored_run.record.get("port") is not None and run.tick_count:
            try:
                runs[index] = add_simulation(run)
            except BadInput as error:
                notices.append(replace_unprintable_characters(f"{run.name} is not simulated: {error}"))

    from hil.reporting.figures import save_figures  # matplotlib is slow to import, so validate first

    figures = save_figures(runs, trainings, figure_directory)
    result: ReportResult = {
        "page": str(page_path),
        "figures": [str(path) for figure in figures for path in (figure.png_path, figure.pdf_path)],
        "notices": notices,
        "runs": [_serialize_run(run) for run in runs],
        "trainings": [_serialize_training(training) for training in trainings],
    }
    figure_sections = [
        page.render_figure(figure.title, figure.caption, figure.png_path.read_bytes()) for figure in figures
    ]
    html = page.render_report("Report on " + ", ".join(names), result, figure_sections)
    page_path.write_text(html, encoding="utf-8", errors="replace")
    return result


def _create_display_names(directories: Sequence[Path]) -> list[str]:
    """Return the shortest path suffixes, of equal depth, that distinguish `directories`."""
    path_parts = [directory.resolve().parts for directory in directories]
    unique_depths = (
        depth
        for depth in range(1, max(map(len, path_parts)))
        if len({parts[-depth:] for parts in path_parts}) == len(path_parts)
    )
    min_depth = next(unique_depths, 1)
    names = [replace_unprintable_characters("/".join(parts[-min_depth:])) for parts in path_parts]
    return [
        name if len(name) <= _MAX_NAME_LENGTH else f"{name[:25]}...{name[28 - _MAX_NAME_LENGTH :]}"
        for name in names
    ]


def _prepare_report_directory(page_path: Path) -> Path:
    """Create and return the directory for the figures. A report may replace only an earlier report."""
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"--out {page_path} must end in .html")
    figure_directory = page_path.with_name(f"{page_path.stem}-figures")
    if page_path.exists():
        if not page.is_report_file(page_path):
            raise OutputExistsError(page_path, "it is not a report, so specify a new name with --out")
    elif figure_directory.exists() and any(figure_directory.iterdir()):
        raise OutputExistsError(figure_directory, "it belongs to no report, so specify a new name with --out")
    figure_directory.mkdir(parents=True, exist_ok=True)
    if not page_path.exists():
        # If this process is interrupted, the placeholder lets the next report replace the figures.
        page_path.write_text(page.render_page("Unfinished report", []), encoding="utf-8")
    return figure_directory


def _describe_early_termination(run: RunData) -> str | None:
    outcome, cause = run.stored_run.record.get("outcome"), run.stored_run.record.get("cause")
    if outcome == RunOutcome.COMPLETED:
        return None
    if outcome == RunOutcome.UNFINISHED:
        return (
            f"{run.name} is unfinished after {run.tick_count} ticks: "
            "its host was killed, or it is still running."
        )
    return replace_unprintable_characters(
        f"{run.name} ended after {run.tick_count} ticks: {outcome}: {cause}"
    )


def _serialize_run(run: RunData) -> RunReport:
    record = run.stored_run.record
    return {
        "name": run.name,
        "folder": str(run.stored_run.directory),
        "policy": record.get("policy"),
        "port": record.get("port"),
        "outcome": record.get("outcome"),
        "cause": record.get("cause"),
        "ticks": run.tick_count,
        "metrics": run.metrics,
        "events": [{"t": float(t), "text": replace_unprintable_characters(text)} for t, text in run.events],
    }


def _serialize_training(training: TrainingData) -> TrainingReport:
    fields = {
        **(training.summary or {}),
        "iterations": training.history["iteration"][-1].item(),
        "seconds": training.history["seconds"][-1].item(),
        "steps": training.history["steps"][-1].item(),
        "final_average": training.history["average"][-1].item(),
        "name": training.name,
        "folder": str(training.directory),
    }
    json_fields = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in fields.items()
    }
    return cast(TrainingReport, json_fields)
