"""Assign the roles of time, force and position to the columns of a table."""

import math
from typing import NamedTuple

import numpy as np

from hil.errors import BadInput
from hil.identification.force_detection import is_counter
from hil.storage.tables.headings import FORCE, POSITION, TIME, Quantity
from hil.storage.tables.table import Table
from hil.storage.tables.times import is_clock_column
from hil.storage.tables.units import find_conversion_factor, find_si_unit

ColumnSelector = str | int | None  # a heading, a 1-based number, or None to detect the column

_OPTION_HINTS = {
    TIME: "--time (or --rate HZ)",
    FORCE: "--force (none for a free decay)",
    POSITION: "--position",
}
_MAX_CROSS_AXIS_RATIO = 2


class TableOptions(NamedTuple):
    """What the user says about a table. None leaves it to the file."""

    time_column: ColumnSelector = None
    force_column: ColumnSelector = None  # "none" for a free decay
    position_column: ColumnSelector = None
    sample_rate: float | None = None  # Hz; replaces the time column
    time_unit: str | None = None
    sheet_name: str | None = None


class Scales(NamedTuple):
    """N and m per unit of a column. None leaves the unit to the file."""

    force: float | None = None
    position: float | None = None


class ColumnRoles(NamedTuple):
    time_index: int | None
    force_index: int | None
    position_index: int
    is_force_inferred: bool  # from the order of a table without a header, so that it must behave as a force
    spare_indices: list[int]  # without a force column, those that could be one under an unknown name


def validate_options(options: TableOptions, scales: Scales) -> None:
    for label, scale in scales._asdict().items():
        if scale is not None and not (math.isfinite(scale) and 1e-15 < abs(scale) < 1e15):
            raise BadInput(f"--{label}-scale must be a finite number other than 0, not {scale:g}")
    if options.time_unit is not None and find_conversion_factor(options.time_unit, "s") is None:
        raise BadInput(
            f"--time-unit must be a unit of time, such as s, ms or us, not '{options.time_unit:.40}'"
        )
    if (sample_rate := options.sample_rate) is None:
        return
    if not 1e-9 < sample_rate < 1e12:
        raise BadInput(f"--rate must be a positive number of Hz, not {sample_rate:g}")
    for option, value in (("--time", options.time_column), ("--time-unit", options.time_unit)):
        if value is not None:
            raise BadInput(f"{option} {value} conflicts with --rate {sample_rate:g}: specify only one")


def resolve_roles(table: Table, options: TableOptions) -> ColumnRoles:
    """Take each role from `options`, else from the headings, else from the order of the columns."""
    selectors = {TIME: options.time_column, FORCE: options.force_column, POSITION: options.position_column}
    indices = _resolve_selectors(table, selectors)
    unused_indices = [index for index in table.find_data_columns() if index not in indices.values()]
    missing_roles = [role for role, selector in selectors.items() if selector is None]
    for role in list(missing_roles):
        candidate_indices = [index for index in range(table.column_count) if index not in indices.values()]
        matches = table.find_columns(role, candidate_indices)
        unused_indices = [index for index in unused_indices if index not in matches]
        if role is TIME and options.sample_rate is not None:
            missing_roles.remove(role)
        elif len(matches) > 1:
            raise _create_role_error(table, [role], f"{len(matches)} columns could be the {role.label}")
        elif matches:
            indices[role] = matches[0]
            missing_roles.remove(role)

    if TIME in missing_roles and not table.headings and unused_indices:
        indices[TIME] = unused_indices.pop(0)
        missing_roles.remove(TIME)
        # After the serial monitor's clock time, a sketch often prints its own millis().
        has_clock_times = is_clock_column(table, indices[TIME])
        if (
            has_clock_times
            and len(unused_indices) > 1
            and is_counter(table.parse_column(unused_indices[0]).values)
        ):
            unused_indices.pop(0)
    is_force_unknown = FORCE in missing_roles
    if is_force_unknown and (table.headings or len(unused_indices) < len(missing_roles)):
        missing_roles.remove(FORCE)
    if table.headings and len(missing_roles) == 1:
        unused_indices = [
            index for index in unused_indices if table.get_heading(index).can_denote(missing_roles[0])
        ]
    if missing_roles:
        if len(unused_indices) != len(missing_roles) or (table.headings and len(missing_roles) > 1):
            raise _create_role_error(table, missing_roles, "the columns' roles are unknown")
        indices.update(zip(missing_roles, unused_indices, strict=True))
        unused_indices = []
    if options.position_column is None:
        _check_cross_axis(table, indices[POSITION], unused_indices)
    spare_indices = [index for index in unused_indices if is_force_unknown and _could_be_force(table, index)]
    return ColumnRoles(
        indices.get(TIME), indices.get(FORCE), indices[POSITION], FORCE in missing_roles, spare_indices
    )


def _resolve_selectors(table: Table, selectors: dict[Quantity, ColumnSelector]) -> dict[Quantity, int]:
    indices = {}
    for role, selector in selectors.items():
        if str(selector).lower() != "none":
            indices[role] = table.resolve_column(str(selector))
        elif selector is not None and role is not FORCE:
            raise BadInput(f"--{role.label} none is invalid: only --force may be none")
    if len(set(indices.values())) < len(indices):
        raise BadInput("--time, --force and --position must name different columns")
    return indices


def _could_be_force(table: Table, column_index: int) -> bool:
    heading = table.get_heading(column_index)
    return heading.can_denote(FORCE) and not (heading.unit and find_si_unit(heading.unit) in ("s", "m"))


def _check_cross_axis(table: Table, position_index: int, unused_indices: list[int]) -> None:
    """A video tracker writes x and y, and the motion may be along either."""
    heading = table.get_heading(position_index)
    for index in unused_indices:
        if heading.name == "x" and table.get_heading(index)[1:] == ("y", heading.unit):
            x_std, y_std = (np.nanstd(table.parse_column(axis).values) for axis in (position_index, index))
            if y_std > _MAX_CROSS_AXIS_RATIO * x_std:
                raise _create_role_error(table, [POSITION], "y moves more than x")


def _create_role_error(table: Table, roles: list[Quantity], cause: str) -> BadInput:
    return BadInput(
        f"in {table.path}, {cause}: {table.describe_columns()}. "
        f"Specify a name or a number with {', '.join(_OPTION_HINTS[role] for role in roles)}"
    )
