"""Read a recording from a user's table."""

import shlex
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.analysis.response import FloatArray
from hil.errors import BadInput
from hil.identification.columns import ColumnRoles, Scales, TableOptions, resolve_roles
from hil.identification.force_detection import (
    could_drive_motion,
    find_force_rejection_reason,
    is_spring_force,
)
from hil.identification.recording import MIN_ROW_COUNT, Recording, RecordingSource, prepare_recording
from hil.identification.sample_times import count_missing_rows, estimate_sample_times, find_longest_segment
from hil.identification.time_stamps import ASSUMED_SUFFIX, read_stamps
from hil.storage.tables.headings import FORCE, POSITION, Quantity
from hil.storage.tables.reader import read_table
from hil.storage.tables.table import Table
from hil.storage.tables.units import find_conversion_factor, is_uncalibrated_unit

_MAX_BRIDGED_ROW_COUNT = 2
_MAX_BRIDGED_IMPULSE = 0.5  # in periods times standard deviations of the force
_MAX_SPARE_COLUMN_COUNT = 12


def read_table_recording(path: Path, options: TableOptions, scales: Scales) -> Recording:
    """Return the recording in SI. Raise `BadInput` wherever a column or a unit would be a guess."""
    table = read_table(path, options.sheet_name)
    roles = resolve_roles(table, options)
    x, position_unit = table.parse_column(roles.position_index)
    stamps, time_unit = read_stamps(table, roles.time_index, options)
    row_indices, notes = _select_rows(table, roles, stamps, x)
    stamps, x = stamps[row_indices], x[row_indices]
    source = RecordingSource({}, {}, notes)
    if roles.time_index is not None:
        source.columns["time"], source.units["time"] = table.describe_column(roles.time_index), time_unit
    recording = _sample_positions(stamps, x, source)
    for index in roles.spare_indices[:_MAX_SPARE_COLUMN_COUNT]:
        _reject_unnamed_force(table, index, recording, stamps, x, row_indices)
    if roles.force_index is not None:
        u, force_unit = table.parse_column(roles.force_index)
        recording = _attach_force(recording, stamps, x, u[row_indices])
        source.columns["force"] = table.describe_column(roles.force_index)
    recording = prepare_recording(recording, path)

    source.columns["position"] = table.describe_column(roles.position_index)
    if recording.u is not None and roles.force_index is not None:
        force_number = roles.force_index + 1
        if roles.is_force_inferred and (reason := find_force_rejection_reason(recording)):
            raise BadInput(
                f"{path} has no header, and column {force_number} does not behave as a force: "
                f"{reason}. For a free decay, specify --force none --position {force_number} "
                f"(or {roles.position_index + 1}); if it is the force, --force {force_number}"
            )
        if options.force_column is None and is_spring_force(recording):
            raise BadInput(
                f"{path}: {source.columns['force']} is proportional to a sinusoidal position, like a "
                "spring's force, so it does not determine the mass. For a free decay, specify --force none"
            )
        factor, source.units["force"] = _resolve_scale(
            table, roles.force_index, FORCE, force_unit, scales.force
        )
        recording = recording._replace(u=recording.u * factor)
    elif scales.position is None and (not position_unit or is_uncalibrated_unit(position_unit)):
        # The results of a free decay do not depend on the scale.
        source.units["position"] = position_unit or "any unit"
        return recording
    factor, source.units["position"] = _resolve_scale(
        table, roles.position_index, POSITION, position_unit, scales.position
    )
    return recording._replace(x=recording.x * factor)


def _resolve_scale(
    table: Table, column_index: int, quantity: Quantity, unit: str, scale: float | None
) -> tuple[float, str]:
    """Return the factor to SI, and the unit for display."""
    option, si_unit = f"--{quantity.label}-scale", quantity.si_unit
    column = f"{table.path}: {table.describe_column(column_index)}"
    if unit and (factor := find_conversion_factor(unit, si_unit)):
        if scale is not None and abs(scale) != 1:
            raise BadInput(f"{column} states its unit, {unit}, and is converted to {si_unit}: omit {option}")
        return factor * (scale or 1), unit
    if scale is not None:
        return scale, f"units of {scale:g} {si_unit}"
    if unit:
        raise BadInput(
            f"{column} is in '{unit:.40}', which is not a unit of {quantity.dimension}. "
            f"Specify {option} with the {si_unit} per unit, or another column with --{quantity.label}"
        )
    if metadata_unit := table.find_metadata_unit(quantity):
        raise BadInput(
            f"{column} states no unit, but a remark in the file gives {metadata_unit}. "
            f"Specify {option} with the {si_unit} per unit"
        )
    return 1.0, si_unit + ASSUMED_SUFFIX


def _select_rows(
    table: Table, roles: ColumnRoles, stamps: FloatArray, x: FloatArray
) -> tuple[NDArray[np.intp], list[str]]:
    """Return the rows of the longest stretch of time, and a note if others are left out."""
    position_indices = np.flatnonzero(np.isfinite(stamps) & np.isfinite(x))
    used_indices = position_indices[find_longest_segment(stamps[position_indices])]
    notes = []
    if len(used_indices) < len(position_indices):
        first_line, last_line = table.cells.index[used_indices[[0, -1]]]
        notes.append(
            f"Time restarts or pauses; its longest stretch is used: lines {first_line} to {last_line}."
        )
    if len(used_indices) < MIN_ROW_COUNT:
        raise BadInput(
            f"{table.path} has {len(used_indices)} consecutive rows with a time and a position in "
            f"{table.describe_column(roles.position_index)}; the fit needs at least {MIN_ROW_COUNT}"
        )
    row_indices = np.arange(used_indices[0], used_indices[-1] + 1)
    if empty_row_count := len(row_indices) - len(used_indices):
        notes.append(f"Rows without a time or a position, which are skipped: {empty_row_count}.")
    return row_indices[np.isfinite(stamps[row_indices])], notes


def _sample_positions(stamps: FloatArray, x: FloatArray, source: RecordingSource) -> Recording:
    has_position = np.isfinite(x)
    if not np.ptp(stamps):
        raise BadInput("all time stamps are equal: specify --rate HZ")
    t = estimate_sample_times(stamps[has_position] - stamps[0], x[has_position])
    return Recording(t, None, x[has_position], source)


def _attach_force(recording: Recording, stamps: FloatArray, x: FloatArray, u: FloatArray) -> Recording:
    """Add `u` to `recording`, which holds the finite `x`. Each array has an element for each row."""
    has_position, has_force = np.isfinite(x), np.isfinite(u)
    if not has_force.any():
        raise BadInput("no row has both a time and a force: specify --force none for a free decay")
    row_times = np.interp(stamps, stamps[has_position], recording.t)
    row_times[has_position] = recording.t
    row_times = np.maximum.accumulate(row_times)
    missing_counts = count_missing_rows(row_times) if has_position.all() else np.zeros(len(u) - 1)
    # The force changed at an unknown sample within a gap. The middle one has the least error.
    u_times = row_times - np.append(0, np.diff(row_times) * missing_counts / (missing_counts + 1) / 2)
    has_unknown_impulse = missing_counts * np.abs(np.diff(u)) > _MAX_BRIDGED_IMPULSE * np.nanstd(u)
    is_gap = has_unknown_impulse | (missing_counts > _MAX_BRIDGED_ROW_COUNT)
    # An empty cell holds the last force, but only for as long as any earlier one: then the column has ended.
    force_rows = np.flatnonzero(has_force)
    is_forced = np.zeros_like(has_force)
    is_forced[force_rows[0] : force_rows[-1] + np.diff(force_rows).max(initial=1)] = True
    is_used = is_forced[has_position]
    return recording._replace(
        t=recording.t[is_used],
        x=recording.x[is_used],
        u=u[has_force],
        u_times=u_times[has_force],
        gap_times=row_times[1:][is_gap],
    )


def _reject_unnamed_force(
    table: Table,
    column_index: int,
    recording: Recording,
    stamps: FloatArray,
    x: FloatArray,
    row_indices: NDArray[np.intp],
) -> None:
    """A forced motion that is taken for a free decay would give a wrong model."""
    try:
        u = table.parse_column(column_index).values
        forced_recording = prepare_recording(_attach_force(recording, stamps, x, u[row_indices]), table.path)
    except BadInput:
        return  # not a column of numbers
    if forced_recording.u is not None and could_drive_motion(forced_recording):
        selector = shlex.quote(table.get_heading(column_index).text[:40] or str(column_index + 1))
        raise BadInput(
            f"{table.path}: no column is named as a force, but {table.describe_column(column_index)} could "
            f"be one. Specify --force {selector}, or --force none for a free decay"
        )
