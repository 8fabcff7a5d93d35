from math import inf, nan

import pytest

from hil.mock.board import ESTOP_SWITCH, LIMIT_SWITCH
from hil.protocol.messages import Fault
from tests.harness.core_build import get_library
from tests.harness.core_driver import (
    RESOLUTION,
    CoreDriver,
    create_c_constants,
    create_core,
    create_uninitialized_struct,
    decrement_float,
    increment_float,
    parametrize_directions,
    parametrize_phases,
)

HOST_COMMANDED_PHASES = ("PROBE", "SEEK", "LIFT", "RUN")


# Initialization, and faults that disable the drive


def test_init_is_idle_and_unhomed_with_latched_fault():
    machine = create_uninitialized_struct("hil_machine")
    get_library().hil_machine_init(machine, create_c_constants(), Fault.WATCHDOG)
    assert machine.phase == 0
    assert machine.fault == Fault.WATCHDOG
    assert machine.is_homed is False
    assert machine.is_configured is False


def test_unconfigured_core_tracks_position_and_standstill_with_100_tick_period():
    core = CoreDriver()
    core.machine.is_homed = True
    core.run_ticks(delta=1)
    assert core.encoder.ticks_since_motion == 1
    core.run_ticks(delta=1)
    assert core.encoder.ticks_since_motion == 0
    core.run_ticks(97, delta=512)
    assert core.machine.ticks_since_sample == 99
    assert core.machine.is_homed is True
    assert core.encoder.x == (2 + 97 * 512) * RESOLUTION
    assert (core.run_ticks(), core.machine.ticks_since_sample) == (0.0, 0)


@parametrize_phases
@pytest.mark.parametrize(
    ("switches", "fault"),
    [(ESTOP_SWITCH, "ESTOP"), (LIMIT_SWITCH, "LIMIT_SWITCH"), (ESTOP_SWITCH | LIMIT_SWITCH, "ESTOP")],
)
def test_switch_disables_drive_in_same_tick_and_latches_fault(phase, switches, fault):
    core = create_core(phase)
    core.machine.next_force, core.switches = 3.0, switches
    assert (core.run_ticks(), core.state, core.machine.is_homed) == (0.0, ("IDLE", fault), True)
    core.switches = 0
    assert (core.run_ticks(), core.state) == (0.0, ("IDLE", fault))


@parametrize_phases
def test_encoder_jump_clears_homed_flag_and_faults_if_drive_enabled(phase):
    core = create_core(phase, jump_threshold_counts=8)
    assert core.run_ticks(delta=9) == 0.0
    assert core.state == ("IDLE", "NONE" if phase == "IDLE" else "ENCODER_JUMP")
    assert not core.machine.is_homed


def test_force_response_is_checked_only_with_drive_enabled():
    idle_core = create_core("IDLE", x=3.0, acceleration_force_threshold=0.5)
    running_core = create_core("RUN", stall_force_threshold=2.0)
    idle_core.run_ticks(20)
    assert idle_core.machine.is_homed
    running_core.machine.next_force = 3.0
    assert running_core.run_ticks(2) == 3.0
    assert (running_core.run_ticks(), running_core.state) == (0.0, ("IDLE", "ENCODER_FROZEN"))


def test_first_fault_stays_latched():
    core = create_core("BRAKE")
    core.machine.fault, core.switches = Fault.EXPIRED, ESTOP_SWITCH
    core.run_ticks()
    assert core.state == ("IDLE", "EXPIRED")


@parametrize_directions
def test_servo_overflow_disables_drive(direction):
    core = create_core("HOLD", kp=3e38)
    assert (core.run_tick_at(1.0 + direction), core.state) == (-8.0 * direction, ("HOLD", "NONE"))
    assert (core.run_tick_at(1.0 + 1.125 * direction), core.state) == (-8.0 * direction, ("HOLD", "NONE"))
    assert (core.run_tick_at(1.0 + 1.1875 * direction), core.state) == (0.0, ("IDLE", "NOT_FINITE"))


@parametrize_phases
def test_command_timeout_stops_host_commanded_phases_after_three_periods(phase):
    core = create_core(phase, x=0.25, settling_timeout_ticks=999, response_ticks=999, standstill_ticks=999)
    core.sends_keep_alives = False
    core.run_ticks(30)
    assert core.state == (phase, "NONE")
    core.run_ticks()
    assert core.state == (
        ("IDLE" if phase == "PROBE" else "BRAKE", "EXPIRED")
        if phase in HOST_COMMANDED_PHASES
        else (phase, "NONE")
    )


# Running


def create_running_core(**overrides):
    """Return a core that has just taken sample 5, with 1 N applied."""
    core = create_core("RUN", **overrides)
    core.machine.sample_index, core.machine.next_force, core.machine.is_on_time = 4, 1.0, True
    core.run_tick_at(1.0, ticks_since_sample=0)
    return core


def collect_forces(core, tick_count):
    return [core.run_ticks() for _ in range(tick_count)]


@pytest.mark.parametrize(
    ("delay_ticks", "ticks_before_command", "expected_delay_ticks", "is_late"),
    [
        (4, 0, 4, False),
        (4, 2, 4, False),
        (4, 3, 5, True),
        (9, 0, 9, False),
        (0, 0, 2, False),
        (0, 1, 3, True),
    ],
)
def test_force_is_applied_after_fixed_delay_or_on_arrival_if_late(
    delay_ticks, ticks_before_command, expected_delay_ticks, is_late
):
    core = create_running_core(delay_ticks=delay_ticks)
    forces = collect_forces(core, ticks_before_command)
    core.library.hil_machine_set_command(core.machine, 5, 2.0)
    forces += collect_forces(core, 10 - ticks_before_command)
    # The force computed in tick n takes effect at tick n + 1.
    assert forces == [1.0] * (expected_delay_ticks - 2) + [2.0] * (12 - expected_delay_ticks)
    assert (core.machine.sample_index, core.machine.was_late) == (6, is_late)


def test_only_first_command_for_latest_sample_is_applied():
    core = create_running_core()
    for sample_index, force in ((4, 3.0), (6, 4.0), (5, 2.0), (5, 5.0)):
        core.library.hil_machine_set_command(core.machine, sample_index, force)
    assert core.run_ticks(5) == 2.0
    core.library.hil_machine_set_command(core.machine, 5, 6.0)
    assert (core.run_ticks(5), core.machine.was_late) == (2.0, False)
    core.library.hil_machine_set_command(core.machine, 6, 7.0)
    assert core.run_ticks(5) == 7.0


def test_missing_command_holds_force_and_sets_late_flag():
    core = create_running_core()
    assert (collect_forces(core, 10), core.machine.was_late) == ([1.0] * 10, True)


def test_command_expires_three_periods_after_it_is_applied():
    core = create_running_core()
    core.sends_keep_alives = False
    core.library.hil_machine_set_command(core.machine, 5, 2.0)
    assert (core.run_until_phase("BRAKE"), core.state[1]) == (3 + 31, "EXPIRED")


@parametrize_directions
@pytest.mark.parametrize(
    ("commanded_force", "expected_force"),
    [(decrement_float(8), decrement_float(8)), (8, 8), (increment_float(8), 8), (3.4e38, 8)],
)
def test_commanded_force_is_saturated(direction, commanded_force, expected_force):
    core = create_running_core()
    core.library.hil_machine_set_command(core.machine, 5, direction * commanded_force)
    assert (core.run_ticks(5), core.phase) == (direction * expected_force, "RUN")


@parametrize_phases
@pytest.mark.parametrize("force", [nan, -nan, inf, -inf])
def test_non_finite_force_stops_run_regardless_of_sample_index(phase, force):
    core = create_core(phase)
    core.library.hil_machine_set_command(core.machine, 77, force)
    assert core.state == (("BRAKE", "NOT_FINITE") if phase == "RUN" else (phase, "NONE"))
