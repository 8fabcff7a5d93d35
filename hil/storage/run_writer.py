"""Write a run directory incrementally."""

import errno
import hashlib
import os
import platform
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime

from hil import __version__
from hil.config import Config
from hil.config.migrations import RUN_FORMAT
from hil.control.step import LATE
from hil.errors import BadInput, HilError, HostFailure, Interrupted, LinkFailed, SafetyStop
from hil.storage import run_format
from hil.storage.metrics_format import RunMetrics
from hil.storage.record_file import overwrite_record, replace_record
from hil.storage.run_format import LogRow, RunOutcome, RunRecord, TransitRow

# Computes the metrics of the run directory at a path.
MetricsFunction = Callable[[Path], RunMetrics]

_MAX_EVENT_COUNT = 1000
_OUTCOME_BY_ERROR_TYPE = (
    (type(None), RunOutcome.COMPLETED),
    (Interrupted, RunOutcome.INTERRUPTED),
    (HostFailure, RunOutcome.FAILED),
    (SafetyStop, RunOutcome.SAFETY_STOP),
    (LinkFailed, RunOutcome.LINK_FAILED),
)

_get_log_cells = attrgetter(*run_format.LOG_COLUMNS.values())
_get_transit_cells = attrgetter(*run_format.TRANSIT_COLUMNS.values())


class RunWriter:
    """Line-buffered, so that a killed process loses no row that it wrote. `record` is run.json."""

    def __init__(
        self, run_directory: Path, config: Config, policy_name: str, model: bytes | None, port: str | None
    ) -> None:
        self.run_directory = run_directory
        self.record: RunRecord = {
            "format": RUN_FORMAT.version,
            "folder": str(run_directory),
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "port": port,
            "policy": policy_name,
            "policy_sha256": hashlib.sha256(model).hexdigest() if model else None,
            "outcome": RunOutcome.UNFINISHED,
            "cause": None,
            "exit_code": None,
            "ticks": 0,
            "late_ticks": 0,
            "final": None,
            "metrics": None,
            "events": [],
            "versions": {
                "hil": __version__,
                "python": platform.python_version(),
                "numpy": np.__version__,
                "onnxruntime": onnxruntime.__version__,
                "platform": f"{platform.system()} {platform.machine()}",
            },
            "config": config.model_dump(mode="json"),
        }
        self._log_path = run_directory / run_format.LOG_FILE
        self._record_path = run_directory / run_format.RECORD_FILE
        with ExitStack() as open_files:
            # Exclusive creation, in case two runs were given the same empty directory.
            self._log_file, self._transit_file = (
                open_files.enter_context(path.open("x", buffering=1, encoding="ascii"))
                for path in (self._log_path, run_directory / run_format.TRANSIT_FILE)
            )
            self._log_stat = os.fstat(self._log_file.fileno())
            self._log_file.write(_format_line(run_format.LOG_COLUMNS))
            self._transit_file.write(_format_line(run_format.TRANSIT_COLUMNS))
            if model:
                (run_directory / run_format.POLICY_FILE).write_bytes(model)
            replace_record(self._record_path, self.record, reserve_space=True)
            self._open_files = open_files.pop_all()

    def write_row(self, row: LogRow | TransitRow) -> None:
        if isinstance(row, TransitRow):
            self._transit_file.write(_format_line(_get_transit_cells(row)))
        else:
            self._log_file.write(_format_line(_get_log_cells(row)))
            self.record["ticks"] += 1
            if row.flags & LATE:
                self.record["late_ticks"] += 1

    def require_log_file(self) -> None:
        """Raise `OSError` unless log.csv is still the open file. Writes to a removed file succeed."""
        with suppress(FileNotFoundError):
            if os.path.samestat(self._log_path.stat(), self._log_stat):
                return
        raise FileNotFoundError(errno.ENOENT, f"{run_format.LOG_FILE} was removed", str(self._log_path))

    def add_event(self, t: float, text: str) -> None:
        if len(self.record["events"]) < _MAX_EVENT_COUNT:
            self.record["events"].append({"t": t, "text": text})

    def finalize_record(self, error: HilError | None, compute_metrics: MetricsFunction) -> RunRecord:
        """Complete run.json with the metrics and the `error` that ended the run, and return its content.

        A failure to do so is not raised. It becomes the outcome, unless `error` is a failure too.
        """
        self._set_outcome(error)
        has_log_file = False
        try:
            self.require_log_file()
            has_log_file = True
            self._open_files.close()
            replace_record(self._record_path, self.record, reserve_space=True)  # the metrics read `final`
            if self.record["ticks"]:
                self.record["metrics"] = compute_metrics(self.run_directory)
            replace_record(self._record_path, self.record, reserve_space=False)
        except Exception as write_error:
            if error is None or isinstance(error, Interrupted):
                error_class = BadInput if self.record["port"] is None else HostFailure
                self._set_outcome(
                    error_class(f"the record in {self.run_directory} cannot be written: {write_error}")
                )
            try:
                self._save_record_after_failure(compute_metrics, has_log_file=has_log_file)
            except OSError as save_error:
                self.record["cause"] = f"{self.record['cause']}. run.json was not saved: {save_error}"
        return self.record

    def _set_outcome(self, error: HilError | None) -> None:
        self.record["outcome"] = next(
            (outcome for error_type, outcome in _OUTCOME_BY_ERROR_TYPE if isinstance(error, error_type)),
            RunOutcome.FAILED,
        )
        self.record["cause"] = str(error) if error else None
        self.record["exit_code"] = error.exit_code if error else 0

    def _save_record_after_failure(self, compute_metrics: MetricsFunction, *, has_log_file: bool) -> None:
        if not has_log_file:
            if self._log_path.exists():
                raise FileExistsError(f"{self.run_directory} now holds another run")
            if not self._record_path.exists():
                self.run_directory.mkdir(parents=True, exist_ok=True)
                replace_record(self._record_path, self.record, reserve_space=False)
                return
        overwrite_record(self._record_path, self.record)
        if self.record["ticks"]:
            with suppress(Exception):  # the outcome is saved, and the log may be unreadable
                self.record["metrics"] = compute_metrics(self.run_directory)
                overwrite_record(self._record_path, self.record)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # the files are still open only after an error, which this must not mask
            self._open_files.close()


def _format_line(cells: Iterable[object]) -> str:
    return ",".join(map(str, cells)) + "\n"
