"""The points of a reference, from a table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.errors import BadInput
from hil.storage.tables.headings import POSITION, REFERENCE, TIME
from hil.storage.tables.reader import read_table
from hil.storage.tables.table import Table
from hil.storage.tables.times import TimeColumn, UnknownTimeUnit, parse_time_column
from hil.storage.tables.units import find_conversion_factor

_MIN_SUSPECT_TIME = 100.0  # a reference in ms hardly changes any sooner
_MAX_UNSUSPECTED_SPAN = 999.0  # in ms, the reference would last less than a second
_MAX_FIRST_CHANGE_RATIO = 2  # to the run's duration
_MAX_SPAN_RATIO = 1000**0.5  # to the run's duration; above it, the table is nearer to that duration in ms
_UNIT_HINT = "State the unit in the heading, as in `t (ms)` or `t (s)`"


class ReferenceTable(NamedTuple):
    times: list[float]  # s; a repeated time is a step
    positions: list[float]  # m
    description: str  # the columns and units that were used


def read_reference_table(path: Path, duration: float | None = None) -> ReferenceTable:
    """Read a reference. With the run's `duration` in s, reject times whose scale or origin is implausible."""
    table = read_table(path)
    time_index, position_index = _resolve_columns(table)
    try:
        time_column = parse_time_column(table, time_index)
    except UnknownTimeUnit as error:
        raise BadInput(f"{error}. {_UNIT_HINT}") from error
    positions, position_unit = table.parse_column(position_index)
    if (factor := find_conversion_factor(position_unit or "m", "m")) is None:
        raise BadInput(
            f"{path}: {table.describe_column(position_index)} is in '{position_unit:.40}', "
            "which is not a unit of length"
        )
    for quantity, is_assumed in ((TIME, time_column.is_unit_assumed), (POSITION, not position_unit)):
        if is_assumed and (unit := table.find_metadata_unit(quantity)):
            raise BadInput(
                f"{path}: a remark gives the {quantity.label} in {unit}, but its heading states no unit. "
                "State the units in a header, as in `t (s),r (mm)`"
            )
    # Other columns may be longer.
    row_indices = np.flatnonzero(np.isfinite(time_column.times) | np.isfinite(positions))
    times, positions = time_column.times[row_indices], positions[row_indices] * factor
    for column_index, values in ((time_index, times), (position_index, positions)):
        for line_number in table.cells.index[row_indices[np.isnan(values)][:1]]:
            raise table.create_cell_error(line_number, column_index, "which is not a finite number")
    if time_column.is_absolute:
        times = (times - times[0]).round(6)  # the precision of Unix time as a float
    for index in np.flatnonzero(np.diff(times) < 0)[:1]:
        raise BadInput(
            f"{table.format_location(row_indices[index + 1])}: time decreases in "
            f"{table.describe_column(time_index)}, from {times[index]:.12g} to {times[index + 1]:.12g} s"
        )
    if duration is not None:
        _check_time_scale(path, time_column._replace(times=times), positions, duration)
    description = (
        f"time from {table.describe_column(time_index)} in {time_column.unit}"
        f"{' (assumed)' * time_column.is_unit_assumed}, "
        f"position from {table.describe_column(position_index)} in {position_unit or 'm (assumed)'}"
    )
    return ReferenceTable(times.tolist(), positions.tolist(), description)


def _resolve_columns(table: Table) -> tuple[int, int]:
    data_indices = table.find_data_columns()
    if not table.headings and list(table.get_strings(0)[:2].str.lower().isin(TIME.aliases)) == [True, False]:
        raise BadInput(f"{table.path} has its times in a row: transpose it")
    time_indices = table.find_columns(TIME, data_indices)
    # A column that is named as a reference comes before the measured position.
    named_indices = [index for index in data_indices if table.get_heading(index).has_name_of(REFERENCE)]
    position_indices = table.find_columns(REFERENCE, named_indices) or table.find_columns(
        POSITION, data_indices
    )
    if not named_indices and len(data_indices) > 2:
        position_indices += [
            index
            for index in data_indices
            if table.get_heading(index).name == "y" and index not in position_indices
        ]
    if len(data_indices) == 2:
        if len(time_indices) != 1:
            time_indices = [data_indices[position_indices == data_indices[:1]]]
        position_indices = [index for index in data_indices if index not in time_indices]
        for quantity, (index,) in ((TIME, time_indices), (REFERENCE, position_indices)):
            heading = table.get_heading(index)
            if heading.name in ("frame", "index") or not heading.can_denote(quantity):
                raise BadInput(
                    f"{table.path}: {table.describe_column(index)} is not named as a {quantity.label}. "
                    "A reference has the columns t, the time since the start, and r, the position"
                )
    for quantity, indices in ((TIME, time_indices), (REFERENCE, position_indices)):
        if len(indices) > 1:
            raise BadInput(
                f"{table.path} has {len(indices)} columns that could be the {quantity.label}: "
                f"{table.describe_columns()}. Name one `{quantity.aliases[0]}`, and rename the others"
            )
    if not (time_indices and position_indices):
        raise BadInput(
            "a reference needs two columns, or a header with t and r. "
            f"{table.path}: {table.describe_columns()}"
        )
    return time_indices[0], position_indices[0]


def _check_time_scale(
    path: Path, column: TimeColumn, positions: NDArray[np.float64], duration: float
) -> None:
    times, change_indices = column.times, np.flatnonzero(np.diff(positions))
    if not len(change_indices):
        return
    first_change_time, last_change_time = times[change_indices[0]], times[change_indices[-1] + 1]
    max_time = max(_MAX_FIRST_CHANGE_RATIO * duration, _MIN_SUSPECT_TIME)
    if times[0] > max_time or (column.is_unit_assumed and first_change_time > max_time):
        hint = "Let its times begin at 0" if times[0] > max_time else ""
        raise BadInput(
            f"the reference {path} first changes at {first_change_time:g} s, long after the run's end at "
            f"{duration:g} s. " + ". ".join(filter(None, (hint, _UNIT_HINT * column.is_unit_assumed)))
        )
    intervals = np.diff(np.unique(times))
    could_be_milliseconds = column.is_unit_assumed and len(intervals) and intervals.min() >= 1
    if could_be_milliseconds and last_change_time > max(_MAX_SPAN_RATIO * duration, _MAX_UNSUSPECTED_SPAN):
        raise BadInput(
            f"the times in {path} could be seconds or milliseconds: they reach {last_change_time:g}, "
            f"and the run lasts {duration:g} s. {_UNIT_HINT}"
        )
