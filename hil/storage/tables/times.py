"""Time columns: numbers in a stated unit, Unix time and clock times."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.errors import BadInput
from hil.storage.tables.table import Table
from hil.storage.tables.units import find_conversion_factor

_SECONDS_PER_DAY = 86_400
_UNIX_TIME_RANGE = (1e9, 2.5e9)  # s; the years 2001 to 2049
_UNIX_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# The date is only compared with that of the previous row, so the order of day and month is irrelevant.
_CLOCK_PATTERN = re.compile(
    r"(?P<date>\d{1,4}[-./]\w{1,3}[-./]\d{1,4}[ T_]+|\d+ days? )?"
    r"(?:(?P<hours>\d{1,3}):)?(?P<minutes>\d{1,2}):(?P<seconds>\d\d)(?:[.,:](?P<fraction>\d{1,9}))?"
    r"\s?(?P<half_day>(?i:am|pm))?(?:Z| ?UTC| ?[-+]\d\d:?\d\d)?"
)


class TimeColumn(NamedTuple):
    times: NDArray[np.float64]  # s; NaN where a value is missing
    unit: str  # for display
    is_unit_assumed: bool  # nothing states the unit, and seconds were assumed
    is_absolute: bool  # a time of day or a date, so that only differences have a meaning


def is_clock_time(cell: str) -> bool:
    return _CLOCK_PATTERN.fullmatch(cell) is not None


def is_clock_column(table: Table, column_index: int) -> bool:
    return any(is_clock_time(str(cell).strip()) for cell in table.cells[column_index].dropna().head(20))


def parse_time_column(table: Table, column_index: int, default_unit: str | None = None) -> TimeColumn:
    """Convert a column to seconds. `default_unit` applies to numbers whose unit the file does not state."""
    if is_clock_column(table, column_index):
        return _parse_clock_times(table, column_index)
    values, stated_unit = table.parse_column(column_index)
    first_value = values[np.isfinite(values)][0]
    unit = stated_unit or default_unit or "s"
    factor = find_conversion_factor(unit, "s")
    if factor is None and default_unit:
        unit, factor = default_unit, find_conversion_factor(default_unit, "s")
    if factor is None:
        raise UnknownTimeUnit(
            f"{table.path}: '{unit:.40}' in {table.describe_column(column_index)} is not a unit of time"
        )
    if not (stated_unit or default_unit):
        for unix_unit, unix_factor in _UNIX_UNITS.items():
            if _is_unix_time(first_value * unix_factor):
                unit, factor = unix_unit, unix_factor
    if _is_unix_time(first_value * factor):
        return TimeColumn((values - first_value) * factor, f"Unix time in {unit}", False, True)
    return TimeColumn(values * factor, unit, not (stated_unit or default_unit), False)


class UnknownTimeUnit(BadInput):
    """The caller adds how to state the unit."""


def _is_unix_time(seconds: float) -> bool:
    return _UNIX_TIME_RANGE[0] <= seconds < _UNIX_TIME_RANGE[1]


def _parse_clock_times(table: Table, column_index: int) -> TimeColumn:
    fields = table.get_strings(column_index).str.extract(f"^{_CLOCK_PATTERN.pattern}$")
    for line_number in fields.index[fields["minutes"].isna()][:1]:
        raise table.create_cell_error(line_number, column_index, "which is not a clock time")
    if fields["hours"].isna().all() and fields["fraction"].isna().all():
        raise table.create_cell_error(
            fields.index[0], column_index, "which could be hours:minutes or minutes:seconds. Write H:MM:SS"
        )
    hours, minutes, seconds = (
        fields[name].astype(float).fillna(0) for name in ("hours", "minutes", "seconds")
    )
    half_day = fields["half_day"].fillna("").str.lower()
    hours = hours.where(half_day == "", hours % 12 + 12 * (half_day == "pm"))
    times = 3600 * hours + 60 * minutes + seconds + ("0." + fields["fraction"].fillna("0")).astype(float)
    dates = fields["date"].fillna("")
    # Without hours, as a spreadsheet shows a time with a fraction, the clock wraps every hour.
    wrap_period = 3600 if fields["hours"].isna().all() else _SECONDS_PER_DAY
    has_wrapped = (dates != dates.shift().fillna(dates)) | (
        (times.diff() < -0.95 * wrap_period) & (dates == "")
    )
    times += wrap_period * has_wrapped.cumsum()
    # Without a date, a clock that starts within the first hour shows elapsed time.
    is_absolute = times.iloc[0] >= 3600 or not re.fullmatch(r"|0 days? ", dates.iloc[0])
    return TimeColumn(
        np.asarray(times.reindex(table.cells.index), np.float64), "clock time", False, is_absolute
    )
