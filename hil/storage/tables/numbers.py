"""Numbers as locales write them."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import pandas as pd

_MAX_VOTE_COUNT = 3000
_GROUP_SPACES = "'\u2019\u00a0\u202f "
_DIGITS = rf"[-+\u2212]?(?:\d+(?:[.,]\d+|[{_GROUP_SPACES}]\d{{3}})*[.,]?|[.,]\d+)(?:[eE][-+\u2212]?\d+)?"
UNIT_SUFFIX = r"(?:[^\W\d_]{1,20}|[%°])"
_NUMBER_PATTERN = re.compile(rf"({_DIGITS})\s?{UNIT_SUFFIX}?|[-+]?(?i:nan|inf|infinity)")
# The mark in 1,500 or 1.500 could be a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[,.]\d{3}")


class AmbiguousNumberError(ValueError):
    def __init__(self, line_number: int) -> None:
        self.line_number = line_number


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number in any locale, with or without a unit."""
    return len(cell) < 100 and _NUMBER_PATTERN.fullmatch(cell) is not None


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most cells, or None if every mark could be a thousands separator."""
    votes = Counter(islice(filter(None, map(_find_decimal_mark, cells)), _MAX_VOTE_COUNT))
    return max(".,", key=votes.__getitem__) if votes else None


def parse_numbers(cells: pd.Series[str], decimal_mark: str | None, separator: str) -> pd.Series[float]:
    """Convert one column, indexed by line number. A cell that is not a number gives NaN.

    Args:
        cells: The cells that are not empty, without units.
        decimal_mark: That of the table, or None if its first rows do not determine one.
        separator: That of the table. Its convention decides where nothing contradicts it.
    """
    cells = cells.str.replace("\u2212", "-").str.replace(
        rf"(?<=\d)[{_GROUP_SPACES}](?=\d{{3}})", "", regex=True
    )
    has_integers = cells.str.fullmatch(r"[-+]?\d{1,3}").any()
    if decimal_mark is None and (decimal_mark := detect_decimal_mark(cells)) is None:
        decimal_mark = "," if separator == ";" else "."
        for line_number, cell in cells[cells.str.fullmatch(_AMBIGUOUS_NUMBER_PATTERN)].items():
            if decimal_mark not in cell or (has_integers and separator != ","):
                raise AmbiguousNumberError(int(str(line_number)))
    group_mark = "." if decimal_mark == "," else ","
    is_grouped = cells.str.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}(?:[{group_mark}]\d{{3}})+(?:[{decimal_mark}]\d+)?"
    )
    is_ambiguous = is_grouped & cells.str.fullmatch(_AMBIGUOUS_NUMBER_PATTERN)
    # 1.500 among decimal commas is grouped only in a column of integers. Elsewhere it may be a typing error.
    if is_ambiguous.any() and (
        cells.str.contains(decimal_mark, regex=False).any()
        or not (has_integers or (is_grouped & ~is_ambiguous).any())
    ):
        raise AmbiguousNumberError(cells.index[is_ambiguous][0])
    cells = cells.mask(is_grouped, cells.str.replace(group_mark, ""))
    return pd.to_numeric(cells.str.replace(decimal_mark, "."), errors="coerce").astype(float)


def _find_decimal_mark(cell: str) -> str | None:
    number_match = _NUMBER_PATTERN.fullmatch(cell[:100])
    number = (number_match and number_match[1]) or ""
    marks: list[str] = re.findall("[.,]", number)
    if not marks or _AMBIGUOUS_NUMBER_PATTERN.fullmatch(number):
        return None
    if marks.count(marks[-1]) == 1:
        return marks[-1]
    if re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+", number):  # and not a date
        return "." if marks[-1] == "," else ","
    return None
