"""Read a run directory, including one whose host was killed."""

import hashlib
import json
from collections.abc import Collection, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, TextIO, cast

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.config.loading import load_stored_config
from hil.config.migrations import RUN_FORMAT
from hil.errors import BadInput
from hil.storage.policy_file import read_policy_file
from hil.storage.run_format import LOG_COLUMNS, LOG_FILE, POLICY_FILE, RECORD_FILE, RunRecord

Columns = dict[str, NDArray[np.float64]]

_CHUNK_BYTES = 4 << 20
_MAX_RECORD_BYTES = 16 << 20
# Forces are exempt: a non-finite force is how a faulty policy ends a run.
_FINITE_COLUMNS = ("t", "r", "x", "v", "flags", "latency", "slope", "u1")


class StoredRun(NamedTuple):
    """A run directory, migrated to the current format."""

    directory: Path
    record: RunRecord
    config: Config
    log_header: list[str]

    def read_log_chunks(self, column_names: Collection[str] = LOG_COLUMNS) -> Iterator[Columns]:
        """Yield the columns `column_names` in chunks of bounded size, without a truncated last row."""
        path = self.directory / LOG_FILE
        if missing_names := [name for name in column_names if name not in self.log_header]:
            raise BadInput(f"{path} is corrupt: it has no column {', '.join(missing_names)}")
        column_indices = [self.log_header.index(name) for name in column_names]
        with _open_log(self.directory) as file:
            _, line_count = _read_header(file)
            while lines := file.readlines(_CHUNK_BYTES):
                try:
                    table = _parse_rows(lines, column_indices)
                except ValueError as error:
                    line_number = line_count + 1 + _find_invalid_row(lines, column_indices)
                    raise BadInput(
                        f"{path}, line {line_number}: a cell is missing or is not a number"
                    ) from error
                line_count += len(lines)
                if len(table):
                    yield dict(zip(column_names, table.T, strict=True))

    def read_log(self, column_names: Collection[str] = LOG_COLUMNS) -> Columns:
        """Return and validate the complete columns `column_names`, which must include t."""
        path, chunks = self.directory / LOG_FILE, list(self.read_log_chunks(column_names))
        log = {name: np.concatenate([[], *(chunk[name] for chunk in chunks)]) for name in column_names}
        for name in (name for name in _FINITE_COLUMNS if name in log):
            for row_index in np.flatnonzero(~np.isfinite(log[name]))[:1]:
                raise BadInput(f"{path}, line {row_index + 2}: {name} is not a finite number")
        for row_index in np.flatnonzero(np.diff(log["t"]) <= 0)[:1]:
            raise BadInput(f"{path}, line {row_index + 3}: t is not strictly increasing")
        return log

    def read_policy(self) -> bytes | None:
        """Return the verified copy of the policy file, or None if the run used none."""
        expected_digest = self.record.get("policy_sha256")
        if expected_digest is None:
            return None
        path = self.directory / POLICY_FILE
        model = read_policy_file(path)
        if hashlib.sha256(model).hexdigest() != expected_digest:
            raise BadInput(
                f"{path} is not the policy of this run: its hash differs from policy_sha256 in {RECORD_FILE}"
            )
        return model


def open_run(directory: Path) -> StoredRun:
    path = directory / RECORD_FILE
    if not path.is_file():
        raise BadInput(f"{directory} is not a run directory: it has no {RECORD_FILE}")
    if path.stat().st_size > _MAX_RECORD_BYTES:
        raise BadInput(f"{path} is larger than {_MAX_RECORD_BYTES >> 20} MiB, the limit for a run record")
    with _open_log(directory) as log_file:
        log_header, _ = _read_header(log_file)
    try:
        document = RUN_FORMAT.migrate_document(
            json.loads(path.read_bytes()) | {"log_header": log_header}, str(path)
        )
        settings, log_header = document["config"], document.pop("log_header")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadInput(f"{path} is corrupt") from error
    return StoredRun(
        directory, cast(RunRecord, document), load_stored_config(settings, str(path)), log_header
    )


def _open_log(directory: Path) -> TextIO:
    return (directory / LOG_FILE).open(encoding="utf-8-sig", errors="replace")


def _read_header(file: TextIO) -> tuple[list[str], int]:
    """Return the column names in the first line that is not blank, and its line number."""
    line_number = 1
    while (line := file.readline(_CHUNK_BYTES)).isspace():
        line_number += 1
    return [name.strip('"') for name in line.strip().split(",")], line_number


def _parse_rows(lines: list[str], column_indices: list[int]) -> NDArray[np.float64]:
    """Skips blank lines, and a last line without a line ending, which a killed host can leave."""
    rows = list(filterfalse(str.isspace, lines if lines[-1].endswith("\n") else lines[:-1]))
    if not rows:
        return np.empty((0, len(column_indices)))
    return np.loadtxt(rows, delimiter=",", usecols=column_indices, ndmin=2, comments=None, quotechar='"')


def _find_invalid_row(lines: list[str], column_indices: list[int]) -> int:
    """Return the index of the first of `lines` that `_parse_rows` rejects."""
    for index, line in enumerate(lines):
        try:
            _parse_rows([line], column_indices)
        except ValueError:
            return index
    return 0
