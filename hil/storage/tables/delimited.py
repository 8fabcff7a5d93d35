"""Delimited text. pandas parses the rows; this finds the separator, and where the data begins and ends."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import pandas as pd

from hil.errors import BadInput
from hil.storage.tables.header import count_quantity_headings, find_headings, is_header_row
from hil.storage.tables.limits import check_shape
from hil.storage.tables.numbers import detect_decimal_mark, is_number
from hil.storage.tables.table import Grid
from hil.storage.tables.times import is_clock_time
from hil.storage.tables.units import is_common_unit

_SAMPLE_LINE_COUNT = 300
_MAX_LINE_LENGTH = 100_000
_WHITESPACE = r"\s+"
_SEPARATORS = ("\t", ";", ",", "|", _WHITESPACE)
_CONTENT_LINE_PATTERN = re.compile(r'^(?![ \t,;|"]*+$).+', re.MULTILINE)
# A comment or a Markdown fence; but a spreadsheet's #DIV/0! or #N/A is a cell.
_COMMENT_PATTERN = re.compile(r'\n[ \t]*+(?:```|"?#(?![A-Z/0]+[!?]|N/A)|%|//).*')
_INLINE_COMMENT_PATTERN = re.compile(r' #(?: [^"\n]*+)?$', re.MULTILINE)
_MATRIX_SYNTAX_PATTERN = re.compile(r"^\[|(?<=\d) ?(?:;|\];?)$", re.MULTILINE)  # as MATLAB reads a matrix
_SUMMARY_PATTERN = r"(?i)\W*(mean|average|avg|median|total|sum|min|max|st|count|mittel|moy|media).*"
_NO_DECIMAL_MARK = "\x01"  # leaves every cell with a mark as text


def parse_delimited_text(text: str) -> Grid:
    """Parse rows with any common separator and decimal mark. `text` has \\n line endings."""
    uncommented_text = _COMMENT_PATTERN.sub("\n", "\n" + text)[1:]
    if " #" in uncommented_text:
        uncommented_text = _INLINE_COMMENT_PATTERN.sub("", uncommented_text)
    if uncommented_text[-100:].rstrip().endswith(("]", "];")):
        uncommented_text = _MATRIX_SYNTAX_PATTERN.sub("", uncommented_text)
    line_matches = list(islice(_CONTENT_LINE_PATTERN.finditer(uncommented_text), _SAMPLE_LINE_COUNT))
    separator, rows = _detect_separator([line_match[0] for line_match in line_matches])
    start_index, column_count = _locate_data(rows)
    start_offset = line_matches[start_index].start()
    preamble_line_count = uncommented_text.count("\n", 0, start_offset)
    preamble_lines = text.split("\n", preamble_line_count)[:-1][-_SAMPLE_LINE_COUNT:]
    preamble_rows: list[list[str]] = []
    comment_rows: list[list[str]] = []
    for line in preamble_lines:
        if row := _split_header(line.lstrip("#%/ "), separator, column_count):
            (comment_rows if _COMMENT_PATTERN.match("\n" + line) else preamble_rows).append(row)
    if preamble_rows:
        _adapt_last_row(preamble_rows[-1], rows[start_index:], separator, column_count)
    headings = find_headings(preamble_rows, comment_rows, column_count)
    decimal_mark = detect_decimal_mark(cell for row in rows[start_index:] for cell in row)

    body = uncommented_text[start_offset:]
    column_count = max(column_count, len(headings))
    check_shape(body.count("\n"), column_count)
    cells = _read_cells(body, separator, decimal_mark, column_count)
    cells.index += preamble_line_count
    cells = _drop_text_rows(cells.dropna(how="all"), preamble_rows)
    for line_number in cells[column_count].dropna().index[:1]:
        raise BadInput(f"line {line_number} has more cells than the {column_count} columns of the table")
    return Grid(
        headings, cells.drop(columns=column_count), decimal_mark, separator, "\n".join(preamble_lines)
    )


def _adapt_last_row(row: list[str], data_rows: list[list[str]], separator: str, column_count: int) -> None:
    """Check the line just above the data, and align it with the columns as far as that is certain."""
    words = re.split(r"[\s;,|]+", " ".join(row))
    if len(row) == 1 and len(words) == column_count > 1 and all(map(is_number, words)):
        raise BadInput(f"its first row, {row[0][:40]!r}, has another separator than the rest")
    first_cells = [data_row[0] for data_row in data_rows[:5]]
    has_index = any(first_cells == [str(start + index) for index in range(5)] for start in (0, 1))
    if len(row) == column_count - 1 > 1 and has_index and separator != ",":  # as R and pandas print a table
        row.insert(0, "")
    elif (
        separator == _WHITESPACE and len(row) > max(map(len, data_rows)) and count_quantity_headings(row) > 1
    ):
        row[:] = [""] * column_count  # some name has several words, so the user must select the columns


def _read_cells(body: str, separator: str, decimal_mark: str | None, column_count: int) -> pd.DataFrame:
    """Return a row for each line, indexed from 1, with one further column for any excess cells."""
    # A row of zeros fixes the column count, whatever the length of the first line.
    zero_row = (" " if separator == _WHITESPACE else separator).join("0" * (column_count + 1))
    try:
        cells = pd.read_csv(
            io.BytesIO(f"{zero_row}\n{body}".encode()),
            sep=separator,
            decimal=decimal_mark or _NO_DECIMAL_MARK,
            header=None,
            usecols=range(column_count + 1),
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=["", "nan", "NaN"],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise BadInput("it has an unclosed quotation mark") from error
    if '"' in body and len(cells) <= body.count("\n"):  # a quoted cell spans lines
        for _, column in cells.select_dtypes(exclude="number").items():
            if column.astype(str).str.contains(r"\n\d").any():
                raise BadInput("a quotation mark is closed only in a later row, which hides the rows between")
    return cells.iloc[1:]


def _drop_text_rows(cells: pd.DataFrame, preamble_rows: list[list[str]]) -> pd.DataFrame:
    """Drop messages, repeated headers and summary rows. Other text is reported when its column is parsed."""
    if cells[0].dtype.kind in "fiu":
        return cells
    first_cells = cells[0].astype(str)
    is_text = first_cells.str.match(
        r"\s*(?:[^\W\d]|\W+[^\W\d]{2}|[-=*]{2})", na=False
    ) & ~first_cells.str.startswith("#")
    if is_text.mean() > 0.5:  # a column of labels
        return cells
    last_cells = first_cells[is_text[::-1].cummin()[::-1]]
    summary_line_numbers = set(last_cells.index[last_cells.str.fullmatch(_SUMMARY_PATTERN)])
    dropped_line_numbers = []
    for line_number, *row in cells[is_text].itertuples():
        row_cells = [str(cell).strip() for cell in row if pd.notna(cell)]
        # With one column, the row count is the clock, so no row in between may be dropped.
        is_message = len(row_cells) == 1 and (cells.shape[1] > 2 or line_number in last_cells)
        if is_message or row_cells in preamble_rows or line_number in summary_line_numbers:
            dropped_line_numbers.append(line_number)
    return cells.drop(dropped_line_numbers)


def _split_line(line: str, separator: str) -> list[str]:
    if len(line) > _MAX_LINE_LENGTH:
        raise BadInput(f"it has a line of {len(line):,} characters; the limit is {_MAX_LINE_LENGTH:,}")
    if separator == _WHITESPACE:
        line, separator = re.sub(r"(?<![)\]]) (?=[(\[])", "", " ".join(line.split())), " "
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _split_header(line: str, separator: str, column_count: int) -> list[str]:
    """A header that was typed by hand may have another separator than the rows."""
    row = _split_line(line, separator)
    if len(row) == column_count or (len(row) > 1 and separator != _WHITESPACE):
        return row
    merged_row: list[str] = []  # Time s Position mm
    for word in line.split():
        is_unit = bool(merged_row) and is_common_unit(word)
        merged_row.append(f"{merged_row.pop()} {word}" if is_unit else word)
    other_rows = [
        re.split(r"\s{2,}", line.strip()),
        *(_split_line(line, other) for other in _SEPARATORS),
        merged_row,
    ]
    return next((cells for cells in other_rows if len(cells) == column_count and is_header_row(cells)), row)


def _find_numeric_columns(row: list[str]) -> frozenset[int]:
    return frozenset(index for index, cell in enumerate(row) if is_number(cell) or is_clock_time(cell))


def _detect_separator(lines: list[str]) -> tuple[str, list[list[str]]]:
    """Return the separator that gives the largest fraction of numeric cells, and `lines` split by it."""

    def score_separator(separator: str) -> tuple[float, bool]:
        counts = [(len(_find_numeric_columns(row)), sum(map(bool, row))) for row in rows[separator]]
        score = sum(numeric_count / cell_count for numeric_count, cell_count in counts if numeric_count > 1)
        return score, separator != _WHITESPACE and separator in "".join(lines[-1:])

    rows = {separator: [_split_line(line, separator) for line in lines] for separator in _SEPARATORS}
    best_separator = max(_SEPARATORS, key=score_separator)
    return best_separator, rows[best_separator]


def _locate_data(rows: list[list[str]]) -> tuple[int, int]:
    """Return the index of the first data row, and the most common number of cells."""
    row_layouts = [(_find_numeric_columns(row), len(row)) for row in rows]
    layout_counts = Counter(layout for layout in reversed(row_layouts) if layout[0])
    if not layout_counts:
        raise BadInput(f"it has no rows of numbers in its first {_SAMPLE_LINE_COUNT} lines")
    data_columns, column_count = layout_counts.most_common(1)[0][0]
    is_data = [numeric_columns >= data_columns for numeric_columns, _ in row_layouts]
    # Above the header there may be a block of parameters, or the end of an earlier recording.
    header_index = next(
        (
            index
            for index, row in enumerate(rows)
            if not row_layouts[index][0] and _names_columns(row, column_count)
        ),
        0,
    )
    first_index = header_index if 2 * sum(is_data[header_index:]) > sum(is_data) else 0
    start_index = is_data.index(True, first_index)
    # A partly numeric first row is corrupt data that must be reported, not a title to skip.
    while start_index > first_index and row_layouts[start_index - 1][0] & data_columns:
        row = rows[start_index - 1]
        if count_quantity_headings([cell for cell in row[:1] if not is_number(cell)]):  # time,1,2
            break
        start_index -= 1
    return start_index, column_count


def _names_columns(row: list[str], column_count: int) -> bool:
    return len(row) >= column_count and count_quantity_headings(row) > 1 and is_header_row(row)
