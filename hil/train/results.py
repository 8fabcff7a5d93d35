"""The types that training returns to its callers. Importing them does not import torch."""

from collections.abc import Callable
from typing import TypedDict

from hil.storage.training_directory import TrainingSummary

HistoryRow = dict[str, float]  # by column of history.csv; NaN where nothing was measured
# Receives each history row, plus `iterations`: the maximum number of rows.
ProgressCallback = Callable[[HistoryRow], None]


class TrainingResult(TrainingSummary):
    folder: str  # the training directory


class ExportResult(TypedDict):
    policy: str  # the path of the ONNX file
    sha256: str
    iteration: int  # that produced the policy; 0 for the initial controller
    environment: str | None  # the Gymnasium ID; None for the rig
