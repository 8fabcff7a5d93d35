"""Spreadsheet workbooks (.xlsx, .xls and .ods), through calamine."""

import csv
import io
import zipfile
from datetime import date
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, load_workbook

from hil.errors import BadInput
from hil.storage.tables.limits import check_byte_count, check_shape

_MIN_HEIGHT_FRACTION = 0.1  # of the longest sheet; a smaller sheet holds notes or settings


def convert_workbook_to_text(path: Path, sheet_name: str | None) -> str:
    """Return a sheet as CSV with a line for each row, so that its header is found like that of any table."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_byte_count(sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, load_workbook(file) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False)
                for name in workbook.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise BadInput(f"it is not a readable workbook: {error}") from error
    sheet = _select_sheet(sheets, sheet_name)
    check_shape(sheet.total_height, sheet.total_width)
    rows = [[_format_cell(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    if sheet.width == 1:  # lines of text, pasted into one column
        return "\n".join(row[-1] for row in rows)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _select_sheet(sheets: dict[str, CalamineSheet], sheet_name: str | None) -> CalamineSheet:
    if sheet_name is None:
        max_height = max((sheet.height for sheet in sheets.values()), default=0)
        names = [name for name, sheet in sheets.items() if sheet.height > _MIN_HEIGHT_FRACTION * max_height]
        names = [name for name in names if _count_numbers(sheets[name]) > 1] or names[:1]
    else:
        names = [name for name in sheets if name.lower() == sheet_name.lower()]
    if len(names) == 1:
        return sheets[names[0]]
    if not names and sheet_name is None:
        raise BadInput("the workbook is empty")
    cause = f"it has no sheet '{sheet_name}'" if not names else "several sheets contain data"
    raise BadInput(
        f"{cause}. Its sheets are {', '.join(map(repr, list(sheets)[:20]))}: "
        "select one with `hil identify --sheet NAME`, or save it as a file of its own"
    )


def _count_numbers(sheet: CalamineSheet) -> int:
    return sum(str(cell)[:1] in tuple("-0123456789") for row in sheet.to_python(nrows=300) for cell in row)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if type(cell) is date:  # calamine drops a time of midnight
        return f"{cell} 00:00:00"
    return " ".join(str(cell).splitlines())
