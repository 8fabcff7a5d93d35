"""What the Arduino serial monitor shows: a time stamp before each line, and label:value pairs."""

import re
from collections import Counter
from itertools import islice

import pandas as pd

from hil.storage.tables.delimited import parse_delimited_text
from hil.storage.tables.headings import TIME, Heading, parse_heading
from hil.storage.tables.limits import check_shape
from hil.storage.tables.numbers import UNIT_SUFFIX, detect_decimal_mark
from hil.storage.tables.table import Grid

_SAMPLE_LINE_COUNT = 300
_MAX_SAMPLE_LINE_LENGTH = 2000
_MIN_LABEL_FREQUENCY = 0.1  # relative to the most frequent label; rarer ones are messages
# The Arduino IDE writes "12:01:02.000 -> ", PlatformIO "12:01:02.000 > " and PuTTY-like terminals brackets.
_STAMP = r"\[?(\d{1,2}:\d\d:\d\d[.:]\d{3,6})(?:\]| ?-?>) ?"
_STAMP_PATTERN = re.compile(f"^{_STAMP}", re.MULTILINE)
_STAMP_HEADING = Heading("monitor time", "monitor time")
_LABEL = r"[^\W\d][\w ()\[\]/%°.-]{0,40}?"
_ASSIGNMENT = r'"?\s?[:=]\s{0,20}'
_VALUE = (
    r"[-+]?(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:[eE][-+]?\d+)?+(?![\d:]|[.,]\d)"
    rf"(?:\s?[(\[]{UNIT_SUFFIX}[)\]]|\s?{UNIT_SUFFIX}\b(?![\w()\[\]/.-]*\s?[(\[:=]))?"
)
_UNLABELLED_PATTERN = re.compile(r'["\s]*(?:[#%]|[-+.]*\d)')
_PAIR_PATTERN = re.compile(rf"(?<!\w)({_LABEL}){_ASSIGNMENT}({_VALUE})")


def parse_text(text: str) -> Grid:
    """Parse delimited text or labelled values, either of which may follow the monitor's time stamps."""
    lines = _get_sample_lines(text)
    if 2 * sum(bool(_STAMP_PATTERN.match(line)) for line in lines) <= len(lines):
        return _parse_unstamped_text(text)
    grid = _parse_unstamped_text(_STAMP_PATTERN.sub("", text))
    if any(heading.rank_match(TIME) for heading in grid.headings):
        return grid  # the sketch's own clock has no latency
    stamps = _split_lines(text).str.extract(f"^{_STAMP}").reindex(grid.cells.index)
    cells = pd.concat([stamps, grid.cells], axis=1, ignore_index=True)
    return grid._replace(headings=grid.headings and [_STAMP_HEADING, *grid.headings], cells=cells)


def _parse_unstamped_text(text: str) -> Grid:
    lines = _get_sample_lines(text)
    # A comment or a note beside a row of numbers may contain a pair too.
    sample_pairs = [[] if _UNLABELLED_PATTERN.match(line) else _PAIR_PATTERN.findall(line) for line in lines]
    label_counts = Counter(label for pairs in sample_pairs for label, _ in pairs)
    max_count = max(label_counts.values(), default=0)
    if max_count < 2 or 2 * sum(map(bool, sample_pairs)) <= len(lines):
        return parse_delimited_text(text)
    labels = [label for label, count in label_counts.items() if count > _MIN_LABEL_FREQUENCY * max_count]
    all_lines = _split_lines(text)
    check_shape(len(all_lines), len(labels))
    columns = [
        all_lines.str.extract(rf"(?<!\w){re.escape(label)}{_ASSIGNMENT}({_VALUE})", expand=False).str.replace(
            r"[()\[\]]", "", regex=True
        )
        for label in labels
    ]
    cells = pd.concat(columns, axis=1, ignore_index=True).dropna(how="all")
    if cells.count(axis=1).max() == 1:  # a line for each value: the first label begins a row
        cells = cells.groupby(
            cells.index.to_series().where(cells[0].notna()).ffill().dropna().astype(int)
        ).first()
    decimal_mark = detect_decimal_mark(value for pairs in sample_pairs for _, value in pairs)
    return Grid(list(map(parse_heading, labels)), cells, decimal_mark)


def _get_sample_lines(text: str) -> list[str]:
    line_matches = islice(re.finditer(r"\S.*", text), _SAMPLE_LINE_COUNT)
    return [line_match[0][:_MAX_SAMPLE_LINE_LENGTH] for line_match in line_matches]


def _split_lines(text: str) -> pd.Series[str]:
    lines = text.split("\n")
    return pd.Series(lines, index=pd.RangeIndex(1, len(lines) + 1))
