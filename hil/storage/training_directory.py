"""The file names, history and summary of a training directory. docs/training.md defines them."""

import json
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from hil.config.migrations import TRAINING_FORMAT
from hil.errors import BadInput
from hil.storage.run_reader import Columns

POLICY_FILE = "best.onnx"
HISTORY_FILE = "history.csv"
SUMMARY_FILE = "summary.json"
CHECKPOINT_FILE = "checkpoint.npz"

# The first columns of every history. Each algorithm appends its own.
COMMON_HISTORY_COLUMNS = ("iteration", "seconds", "steps", "return", "average")


class TrainingSummary(TypedDict):
    """The content of summary.json."""

    format: int
    algo: str
    seed: int
    environment: str | None
    command: str
    iterations: int
    steps: int
    seconds: float
    threshold: float | None
    reached_at: int | None
    reached_seconds: float | None
    final_return: float
    final_average: float
    best_average: float
    best_average_at: int
    policy_from: int
    policy_return: float
    policy_crashes: bool
    validation: float | None


def find_latest_policy() -> Path | None:
    """Return the newest policy of the training directories in the current directory and in runs/."""
    paths = [
        path
        for pattern in (f"*/{POLICY_FILE}", f"runs/*/{POLICY_FILE}")
        for path in Path().glob(pattern)
        if path.is_file() and path.with_name(CHECKPOINT_FILE).is_file()
    ]
    return max(paths, key=lambda path: path.stat().st_mtime, default=None)


def read_history(training_directory: Path) -> Columns:
    """Return the columns of history.csv, without a truncated last row. An empty cell becomes NaN."""
    path = training_directory / HISTORY_FILE
    try:
        header, *lines = path.read_text(encoding="ascii").split("\n")[:-1]
        table = np.array([[float(cell or "nan") for cell in line.split(",")] for line in lines])
        history = dict(zip(header.strip().split(","), table.T, strict=True))
    except ValueError as error:
        raise BadInput(f"{path} has no rows yet, or is corrupt") from error
    if missing_names := [name for name in COMMON_HISTORY_COLUMNS if name not in history]:
        raise BadInput(f"{path} is corrupt: it has no column {', '.join(missing_names)}")
    return history


def read_summary(training_directory: Path) -> TrainingSummary | None:
    """Return summary.json, or None if the training has not finished."""
    path = training_directory / SUMMARY_FILE
    if not path.is_file():
        return None
    try:
        document = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"{path} is corrupt") from error
    return cast(TrainingSummary, TRAINING_FORMAT.migrate_document(document, str(path)))
