"""Recompute a run's forces from its logged measurements."""

import math
from collections.abc import Iterator
from typing import TypedDict

from hil.control.observation import Observation
from hil.control.parameters import build_loop_parameters
from hil.control.step import execute_control_step, limit_command
from hil.controllers.registry import restore_controller
from hil.errors import BadInput
from hil.storage.run_reader import StoredRun

# Relative to the force limit. Another processor may round the network's float32 sums differently.
_TOLERANCE = 1e-5
_COLUMN_NAMES = ("t", "x", "v", "r", "slope", "u1", "u_policy", "u")


class ReplayDifference(TypedDict):
    """A non-finite value is None."""

    line: int
    t: float | None
    column: str
    logged: float | None
    recomputed: float | None


class ReplayResult(TypedDict):
    folder: str
    ticks: int
    matches: bool
    differing_ticks: int
    largest_difference: float | None
    first_difference: ReplayDifference | None


def replay_run(run: StoredRun) -> ReplayResult:
    controller, parameters = restore_controller(run), build_loop_parameters(run.config)
    step_function = controller.create_step_function(controller.resolve_config(run.config))
    observation: Observation | None = None
    first_difference: ReplayDifference | None = None
    tick_count, differing_tick_count, max_difference, previous_force = 0, 0, 0.0, 0.0
    for t, x, v, r, slope, holding_force, logged_request, logged_command in _read_rows(run):
        if observation is None:
            previous_force = holding_force
        observation, requested_force, commanded_force, _ = execute_control_step(
            parameters, step_function, observation, previous_force, x, v, r, slope
        )
        # Each stage continues from the logged output of the previous one, so a difference is reported once.
        if requested_force != logged_request:
            commanded_force, _ = limit_command(parameters, observation, logged_request)
        force_comparisons = (
            ("u_policy", logged_request, requested_force),
            ("u", logged_command, commanded_force),
        )
        is_different = False
        for column_name, logged_force, recomputed_force in force_comparisons:
            difference = _compute_difference(logged_force, recomputed_force)
            max_difference = max(max_difference, difference)
            if difference > _TOLERANCE * parameters.force_limit:
                is_different = True
                first_difference = first_difference or {
                    "line": tick_count + 2,
                    "t": _serialize_float(t),
                    "column": column_name,
                    "logged": _serialize_float(logged_force),
                    "recomputed": _serialize_float(recomputed_force),
                }
        tick_count += 1
        differing_tick_count += is_different
        previous_force = logged_command
    if not tick_count:
        raise BadInput(f"{run.directory} ended before its first tick, so there is nothing to replay")
    return {
        "folder": str(run.directory),
        "ticks": tick_count,
        "matches": first_difference is None,
        "differing_ticks": differing_tick_count,
        "largest_difference": _serialize_float(max_difference),
        "first_difference": first_difference,
    }


def _read_rows(run: StoredRun) -> Iterator[tuple[float, ...]]:
    for chunk in run.read_log_chunks(_COLUMN_NAMES):
        yield from zip(*(chunk[name].tolist() for name in _COLUMN_NAMES), strict=True)


def _compute_difference(logged_force: float, recomputed_force: float) -> float:
    """Two non-finite forces count as equal."""
    if math.isfinite(logged_force) and math.isfinite(recomputed_force):
        return abs(logged_force - recomputed_force)
    return math.inf if math.isfinite(logged_force) or math.isfinite(recomputed_force) else 0.0


def _serialize_float(value: float) -> float | None:
    return value if math.isfinite(value) else None
