"""At 2 counts per tick, the doubled energy is 10.56 plus the reaction energy."""

import pytest
from pytest import approx

from tests.harness.core_driver import (
    PHASES,
    UNIT_SPEED,
    create_core,
    decrement_float,
    increment_float,
    parametrize_directions,
)


@pytest.mark.parametrize(("delta", "inside_x", "outside_x"), [(2, 2.24, 2.25), (-2, 1.11, 1.10)])
@pytest.mark.parametrize("ticks_since_sample", [0, 1])
def test_running_envelope_violation_applies_full_braking_in_same_tick(
    delta, inside_x, outside_x, ticks_since_sample
):
    core = create_core("RUN")
    core.machine.next_force, core.servo.integral = 1.0, 3.0
    assert (core.run_tick_at(inside_x, delta, ticks_since_sample), core.state) == (1.0, ("RUN", "NONE"))
    assert core.run_tick_at(outside_x, delta, ticks_since_sample) == -4.0 * delta
    assert core.state == ("BRAKE", "LIMIT")
    # The brake phase uses the same envelope, and applies damping while the mass is inside it.
    assert core.run_tick_at(outside_x, delta, ticks_since_sample) == -4.0 * delta
    assert core.servo.integral == 0.0
    assert core.run_tick_at(inside_x, delta, ticks_since_sample) == approx(
        0.5 * inside_x - 2 * delta * UNIT_SPEED
    )


@pytest.mark.parametrize(("delta", "inside_x", "outside_x"), [(2, 2.5, 2.55), (-2, 0.75, 0.7)])
@pytest.mark.parametrize(
    ("phase", "fault", "must_hold"),
    [
        ("LIFT", "LIMIT", False),
        ("RETURN", "NONE", False),
        ("LOWER", "NONE", True),
        ("RELEASE", "NONE", True),
        ("HOLD", "NONE", True),
    ],
)
def test_transit_envelope_guards_servo_moves(delta, inside_x, outside_x, phase, fault, must_hold):
    core = create_core(phase, ki_per_tick=0, release_position_max=3.0)
    core.servo.integral, core.machine.phase_ticks = 1.0, 77
    core.run_tick_at(inside_x, delta)
    core.run_tick_at(outside_x, delta, ticks_since_sample=0)
    assert core.state == (phase, "NONE")
    assert (core.run_tick_at(outside_x, delta), core.state) == (-4.0 * delta, ("BRAKE", fault))
    assert (core.machine.must_hold, core.machine.phase_ticks) == (must_hold, 0)
    assert core.servo.integral == approx(1.0 if phase == "LIFT" else 1.0 - 0.25 * delta)


def test_guard_trip_during_return_preserves_must_hold():
    core = create_core("RETURN")
    core.machine.must_hold = True
    core.run_tick_at(3.2, 2)
    assert (core.phase, core.machine.must_hold) == ("BRAKE", True)


@pytest.mark.parametrize("phase", ["IDLE", "PROBE", "SEEK"])
def test_guard_is_inactive_before_lift(phase):
    core = create_core(phase, x=-0.24, home_range_down=9)
    core.run_tick_at(-0.24, -2)
    assert core.state == (phase, "NONE")


@pytest.mark.parametrize(
    ("x", "is_homed", "guard_armed"),
    [
        (-0.25, True, False),
        (increment_float(-0.25), True, True),
        (decrement_float(3.25), True, True),
        (3.25, True, False),
        (1.0, False, True),
    ],
)
def test_guard_arms_only_inside_travel(x, is_homed, guard_armed):
    core = create_core("LIFT", x, is_homed=is_homed)
    core.guard.is_armed = False
    core.run_tick_at(x, 9 if x > 0 else -9)
    assert (core.state, core.guard.is_armed) == (("LIFT", "NONE"), guard_armed)


def run_violating_tick(core, direction):
    """Run one tick just too close to the limit in `direction`. Return the force towards that limit."""
    return direction * core.run_tick_at(2.55 if direction > 0 else 0.7, 2 * direction)


def run_safe_tick(core):
    """The mass is inside the envelope, but faster than `brake_exit_speed`."""
    core.run_tick_at(1.5, 2)


@parametrize_directions
def test_each_rebound_after_the_first_reduces_braking_force(direction):
    core = create_core("BRAKE")
    forces = [run_violating_tick(core, direction * sign) for sign in (1, -1, 1, 1, -1, 1)]
    assert forces == approx([-8, -8, -6.4, -6.4, -5.12, -4.096])


@parametrize_directions
def test_second_trip_at_same_limit_restores_full_braking_force(direction):
    core = create_core("BRAKE")
    for sign in (1, -1, 1):
        run_violating_tick(core, direction * sign)
    run_safe_tick(core)
    assert [run_violating_tick(core, direction * sign) for sign in (1, -1, 1)] == approx([-8, -8, -6.4])


@parametrize_directions
def test_violation_of_two_response_times_restores_full_braking_force(direction):
    core = create_core("BRAKE")
    for sign in (1, -1, -1):
        run_violating_tick(core, direction * sign)
    assert [run_violating_tick(core, direction) for _ in range(7)] == approx([-6.4] * 5 + [-8] * 2)


@parametrize_directions
def test_rebounds_do_not_outlast_brake_phase(direction):
    core = create_core("BRAKE")
    for sign in (1, -1, 1):
        run_violating_tick(core, direction * sign)
    for _ in range(4):
        core.run_tick_at(1.5)
    assert (core.phase, core.guard.trip_sign) == ("RETURN", 0)
    core.machine.phase = PHASES.index("HOLD")
    core.library.hil_machine_stop_motion(core.machine)
    assert run_violating_tick(core, -direction) == -8


@parametrize_directions
@pytest.mark.parametrize(("phase", "initial_step"), [("LIFT", 0.0), ("BRAKE", 0.5)])
@pytest.mark.parametrize(("interval_ticks", "step"), [(2, 0.0), (3, 0.5), (4, 0.5)])
def test_repeated_trip_steps_load_estimate_once_per_response_time(
    direction, phase, initial_step, interval_ticks, step
):
    core = create_core(phase, kp=0)
    run_violating_tick(core, direction)
    for _ in range(interval_ticks - 1):
        run_safe_tick(core)
    run_violating_tick(core, direction)
    assert core.servo.integral == -direction * (initial_step + step)


@parametrize_directions
def test_continued_violation_and_rebound_do_not_step_load_estimate(direction):
    core = create_core("BRAKE")
    for sign in [1] * 10 + [-1]:
        run_violating_tick(core, direction * sign)
    assert core.servo.integral == -direction * 0.5


@parametrize_directions
def test_load_step_saturates_at_force_limit(direction):
    core = create_core("BRAKE")
    core.servo.integral = -direction * 7.75
    run_violating_tick(core, direction)
    assert core.servo.integral == -direction * 8


@parametrize_directions
@pytest.mark.parametrize("phase", ["BRAKE", "RETURN", "LOWER", "RELEASE", "HOLD"])
@pytest.mark.parametrize(("integral", "expected_integral"), [(-1.0, 0.25), (1.0, 1.0)])
def test_trip_before_homing_brakes_without_changing_phase(direction, phase, integral, expected_integral):
    """The integrals are those away from the limit."""
    core = create_core(phase, is_homed=False, ki_per_tick=0, dead_zone_bias=-0.25)
    core.run_tick_at(1.0)
    core.servo.integral = -direction * integral
    assert (run_violating_tick(core, direction), core.state) == (-8, (phase, "NONE"))
    assert (core.servo.integral, core.machine.must_hold) == (-direction * expected_integral, False)


def create_surveying_core(direction, phase="LIFT", lift_move_index=1, survey_move_count=1):
    core = create_core(phase, survey_move_count=survey_move_count, ki_per_tick=0)
    core.machine.survey_step, core.machine.lift_move_index = direction * 0.25, lift_move_index
    return core


@parametrize_directions
def test_trip_at_near_limit_during_first_survey_move_brakes_without_fault(direction):
    core = create_surveying_core(direction)
    assert [run_violating_tick(core, -direction) for _ in range(2)] == [-8, -8]
    assert core.servo.ticks_since_move == 0  # the move is paused
    assert (core.run_tick_at(1.25), core.state) == (0.5 - 4 * 0.25, ("LIFT", "NONE"))
    assert core.guard.trip_sign == 0


@parametrize_directions
@pytest.mark.parametrize(
    ("limit_sign", "overrides"),
    [(1, {}), (-1, {"lift_move_index": 2}), (-1, {"survey_move_count": 0}), (-1, {"phase": "RUN"})],
)
def test_any_other_trip_before_stop_is_fault(direction, limit_sign, overrides):
    core = create_surveying_core(direction, **overrides)
    assert (run_violating_tick(core, direction * limit_sign), core.state) == (-8, ("BRAKE", "LIMIT"))
