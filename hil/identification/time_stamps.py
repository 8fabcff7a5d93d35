"""Read the time stamps of a log, and reject them where their unit would be a guess."""

import math
from pathlib import Path

import numpy as np

from hil.analysis.response import FloatArray
from hil.errors import BadInput
from hil.identification.columns import TableOptions
from hil.identification.force_detection import is_counter
from hil.identification.recording import MIN_ROW_COUNT
from hil.identification.results import IdentifiedModel
from hil.identification.sample_times import find_longest_segment
from hil.storage.tables.headings import TIME, are_equal_units
from hil.storage.tables.table import Table
from hil.storage.tables.times import UnknownTimeUnit, parse_time_column

ASSUMED_SUFFIX = " (assumed)"

_TIME_UNIT_HINT = "Specify --time-unit s, ms or us"
_PLAUSIBLE_INTERVALS = (5e-6, 0.4)  # s; a mean interval outside them is more likely in another unit
_MIN_RISES_PER_RESTART = 20
_MIN_STAMP_COUNT = 5
_MIN_FREQUENCY = 0.45  # rad/s


def read_stamps(table: Table, column_index: int | None, options: TableOptions) -> tuple[FloatArray, str]:
    """Return the time stamp of each row in s, or NaN, and the unit for display."""
    if column_index is None:
        assert options.sample_rate is not None
        return _count_samples(table) / options.sample_rate, ""
    try:
        stamps, unit, is_unit_assumed, is_absolute = parse_time_column(table, column_index, options.time_unit)
    except UnknownTimeUnit as error:
        raise BadInput(f"{error}. {_TIME_UNIT_HINT}, or --rate HZ") from error
    column = f"{table.path}: {table.describe_column(column_index)}"
    if options.time_unit and not is_absolute and not are_equal_units(unit, options.time_unit):
        raise BadInput(f"{column} is in {unit}, which contradicts --time-unit {options.time_unit}")
    intervals = np.diff(valid_stamps := stamps[np.isfinite(stamps)])
    rise_count, fall_count = np.count_nonzero(intervals > 0), np.count_nonzero(intervals < 0)
    if len(intervals) < MIN_ROW_COUNT - 1:
        return stamps, unit
    if not rise_count and fall_count:  # the newest row is first
        raise BadInput(f"{column} decreases throughout: sort the rows by increasing time")
    if rise_count < max(_MIN_RISES_PER_RESTART * int(fall_count), _MIN_STAMP_COUNT):
        raise BadInput(
            f"{column} is not a clock: it increases {rise_count} times and decreases {fall_count} times. "
            "Specify --time COLUMN or, if the log has no time column, --rate HZ"
        )
    if is_unit_assumed or is_absolute:
        segment = valid_stamps[find_longest_segment(valid_stamps)]
        interval = np.ptp(segment) / max(len(segment) - 1, 1)
        is_plausible = _PLAUSIBLE_INTERVALS[0] < interval < _PLAUSIBLE_INTERVALS[1]
        if is_unit_assumed and (table.find_metadata_unit(TIME) or not (is_plausible and (segment % 1).any())):
            raise BadInput(
                f"{column} states no unit and advances by {interval:.4g} per row, so it could be in "
                f"seconds or in milliseconds. {_TIME_UNIT_HINT}, or --rate HZ if it counts rows"
            )
        # An Arduino's micros() passes through the values of Unix time in seconds.
        if not (is_plausible or options.time_unit or unit == "clock time"):
            raise BadInput(f"{column} advances by {interval:.4g} s per row as {unit}. {_TIME_UNIT_HINT}")
    return stamps, unit + ASSUMED_SUFFIX * is_unit_assumed


def _count_samples(table: Table) -> FloatArray:
    """Return each row's sample number. A column of frame numbers shows which samples are missing."""
    for index in table.find_data_columns():
        if table.get_heading(index).name in ("frame", "sample") and is_counter(
            values := table.parse_column(index).values
        ):
            numbers: FloatArray = values / np.nanmedian(np.diff(np.unique(values)))
            return numbers
    return np.arange(len(table.cells), dtype=float)


def check_assumed_time_unit(path: Path, model: IdentifiedModel) -> None:
    """Stamps that advance by 0.1 suit both 10 Hz in s and 10 kHz in ms. Only the model tells them apart."""
    frequency = model["natural_frequency"]
    if model["units"].get("time", "").endswith(ASSUMED_SUFFIX) and frequency and frequency < _MIN_FREQUENCY:
        raise BadInput(
            f"{path}: {model['columns']['time']} states no unit. In seconds, the rig would oscillate with a "
            f"period of {math.tau / frequency:.0f} s, so it could be in milliseconds. {_TIME_UNIT_HINT}"
        )
