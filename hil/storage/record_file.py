"""Write run.json, in space that is reserved before the run so that a full disk cannot leave it unfinished."""

import json
import os
from pathlib import Path

from hil.storage.files import open_atomically
from hil.storage.run_format import RunRecord

# With the indentation that `overwrite_record` omits, this holds the outcome and the whole run's metrics.
_RESERVED_BYTE_COUNT = 2048
_ABRIDGED_EVENT_COUNT = 3
_ABRIDGED_CAUSE_LENGTH = 1000


def replace_record(path: Path, record: RunRecord, *, reserve_space: bool) -> None:
    """Replace `path` atomically. With `reserve_space`, append whitespace for `overwrite_record` to use."""
    padding = b" " * _RESERVED_BYTE_COUNT if reserve_space else b""
    with open_atomically(path) as file:
        file.write(json.dumps(record, indent=2, allow_nan=False).encode() + padding + b"\n")


def overwrite_record(path: Path, record: RunRecord) -> None:
    """Write `record` within the current size of `path`, abridged if necessary. This allocates no block."""
    with path.open("r+b", buffering=0) as file:
        capacity = file.seek(-1, os.SEEK_END)
        # Rewriting the final newline detects a lower file size limit before any content is lost.
        file.write(b"\n")
        content = _serialize_compactly(record)
        if len(content) > capacity:
            content = _serialize_compactly(_abridge_record(record))
        file.seek(0)
        file.write(content.ljust(capacity))
        os.fsync(file.fileno())


def _abridge_record(record: RunRecord) -> RunRecord:
    """Limit the values whose size is unbounded. `hil report` recomputes the steps from the log."""
    metrics, cause = record["metrics"], record["cause"]
    return {
        **record,
        "cause": cause and cause[:_ABRIDGED_CAUSE_LENGTH],
        "metrics": {**metrics, "steps": []} if metrics else None,
        "events": record["events"][-_ABRIDGED_EVENT_COUNT:],
    }


def _serialize_compactly(record: RunRecord) -> bytes:
    return json.dumps(record, separators=(",", ":"), allow_nan=False).encode()
