"""Find the column names and their units among the titles, comments and metadata above the data."""

import re
from collections.abc import Sequence

from hil.errors import BadInput
from hil.storage.tables.headings import Heading, has_column_name, parse_heading, strip_brackets
from hil.storage.tables.units import find_si_unit, is_common_unit

type Row = list[str]

_MAX_HEADER_ROW_COUNT = 4  # groups, names, units and comments
_CONNECTIVES = ("and", "at", "by", "for", "in", "of", "over", "the", "then", "to", "vs", "vs.", "with")
_MEASUREMENT_PATTERN = re.compile(r"(?<![\w#.])\d[\d.,]*(?!\S)(?: [^\W\d]|$)")  # "by 10 cm", unlike "Run #1"


def find_headings(rows: Sequence[Row], comment_rows: Sequence[Row], column_count: int) -> list[Heading]:
    """Return a heading for each column, or none. `rows` are the lines above the data, except comments."""
    candidate_rows = _select_candidates(rows, column_count)
    if not any(map(count_quantity_headings, candidate_rows)):
        # numpy.savetxt writes its header as a comment.
        named_rows = [row for row in comment_rows if len(row) == column_count and is_header_row(row)]
        candidate_rows = named_rows[-1:] or candidate_rows
    units_row = _find_units_row(candidate_rows, rows, comment_rows, column_count)
    name_rows = [row for row in candidate_rows if row is not units_row]
    if name_rows:
        # Below the names there may be a row of comments, and above them a title.
        names = next(filter(count_quantity_headings, name_rows), name_rows[0])
    elif len(units_row) < column_count:
        return []
    elif all(map(is_common_unit, map(strip_brackets, units_row))):
        names = [""] * column_count
    else:
        names, units_row = units_row, []
    names = names + [""] * (column_count - len(names))
    return [parse_heading(*cells) for cells in zip(names, units_row + [""] * len(names), strict=False)]


def count_quantity_headings(row: Row) -> int:
    """Return the number of cells that denote a time, a force, a position or a reference."""
    return sum(parse_heading(cell).denotes_any_quantity() for cell in row)


def is_header_row(row: Row) -> bool:
    """Return whether `row` names columns, and is not a sentence that happens to mention a position."""
    return count_quantity_headings(row) > 0 and not any(
        _MEASUREMENT_PATTERN.search(cell)
        or cell.lower().partition(" ")[0] in _CONNECTIVES
        or (" " in parse_heading(cell).name and not count_quantity_headings([cell]))
        for cell in row
    )


def _select_candidates(rows: Sequence[Row], column_count: int) -> list[Row]:
    """Return the rows that could be part of the header, from the bottom up."""
    candidate_rows: list[Row] = []
    for row in reversed(rows):
        is_units_row, quantity_count = _is_units_row(row), count_quantity_headings(row)
        has_header_length = len(row) == column_count or (len(row) > column_count and quantity_count > 0)
        is_prose = quantity_count < 2 and any(map(_is_sentence, row))
        if len(row) < column_count and quantity_count > 1 and is_header_row(row):
            if not (candidate_rows or is_units_row):
                raise BadInput(
                    f"the header names {len(row)} columns but the rows have {column_count}. "
                    "Name every column or, with decimal commas, separate the columns by semicolons"
                )
            candidate_rows.append(row)
        elif is_units_row or (has_header_length and not is_prose):
            candidate_rows.append(row)
        if len(candidate_rows) == _MAX_HEADER_ROW_COUNT:
            break
    return candidate_rows


def _is_sentence(cell: str) -> bool:
    return " " in cell and bool(_MEASUREMENT_PATTERN.search(cell)) and not cell[-1].isdecimal()


def _find_units_row(
    candidate_rows: list[Row], rows: Sequence[Row], comment_rows: Sequence[Row], column_count: int
) -> Row:
    if units_row := next(filter(_is_units_row, candidate_rows), None):
        return units_row
    if len(candidate_rows) > 1 and _has_unknown_units(*candidate_rows[:2]):
        return candidate_rows[0]
    for row in (*comment_rows, *rows):
        if len(row) == column_count > 1 and all(map(is_common_unit, map(strip_brackets, row[1:]))):
            if is_common_unit(strip_brackets(row[0])):
                return row
            # LabVIEW and oscilloscopes label a row of the channels' units, far above their names.
            if "unit" in row[0].lower() and find_si_unit(row[1]) != "s":
                return ["", *row[1:]]
    return []


def _is_units_row(row: Row) -> bool:
    """A row of units has no column name. It begins with a unit of time, or half of its units are known."""
    units = [unit for unit in map(strip_brackets, row) if unit.strip("-")]
    if not units or any(has_column_name(unit) or unit[0].isdecimal() for unit in units):
        return False
    if is_common_unit(units[0]) and find_si_unit(units[0]) == "s":
        return True
    return len(row) > 1 and 2 * sum(map(is_common_unit, units)) >= len(units) and "unit" not in row[0].lower()


def _has_unknown_units(row: Row, row_above: Row) -> bool:
    """Return whether `row` is single words below the column names."""
    return (
        not count_quantity_headings(row)
        and count_quantity_headings(row_above) > 1
        and all(re.fullmatch(r"([^\s=]*\w\S*)?", cell) for cell in row)
    )
