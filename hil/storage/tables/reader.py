"""Read a table from any supported file format."""

import re
from pathlib import Path

from hil.errors import BadInput
from hil.storage.tables.limits import check_byte_count, check_shape
from hil.storage.tables.serial_monitor import parse_text
from hil.storage.tables.table import Grid, Table
from hil.text import decode_text

_CONTROL_CHARACTER_PATTERN = re.compile("[\x01-\x08\x0e-\x1f]")
_MAX_CONTROL_CHARACTER_COUNT = 100  # a serial capture begins with a few
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: Path, sheet_name: str | None = None) -> Table:
    """Parse text, a workbook or a MATLAB file. `sheet_name` selects the sheet of a workbook."""
    try:
        if not path.is_file():
            raise BadInput("there is no such file")
        check_byte_count(path.stat().st_size)
        return Table(path, *_read_grid(path, sheet_name))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except BadInput as error:
        raise BadInput(f"cannot read {path} as a table: {error}") from error


def _read_grid(path: Path, sheet_name: str | None) -> Grid:
    # The content decides, because instruments also write text to files named .xls and .mat.
    with path.open("rb") as file:
        signature = file.read(16)
    if signature.startswith(_WORKBOOK_SIGNATURES):
        from hil.storage.tables.workbook import convert_workbook_to_text

        return parse_text(convert_workbook_to_text(path, sheet_name))
    if sheet_name is not None:
        raise BadInput(f"--sheet {sheet_name} applies only to a workbook")
    if path.suffix.lower() == ".mat" and (signature.startswith(b"MATLAB") or b"\0" in signature):
        from hil.storage.tables.matlab import read_matlab_grid

        return read_matlab_grid(path)
    text = decode_text(path.read_bytes())
    if len(_CONTROL_CHARACTER_PATTERN.findall(text[:4096])) > _MAX_CONTROL_CHARACTER_COUNT:
        raise BadInput("it is neither text, nor a workbook, nor a MATLAB file")
    check_shape(max(text.count("\n"), text.count("\r")), 1)
    return parse_text(text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", ""))
