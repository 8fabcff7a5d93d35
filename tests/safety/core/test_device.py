from math import inf, nan

import pytest

from hil.mock.board import ESTOP_SWITCH, HOME_SWITCH, LIMIT_SWITCH
from hil.protocol.frames import encode_frame
from hil.protocol.messages import (
    IS_AT_STANDSTILL,
    IS_CONFIGURED,
    IS_HOMED,
    IS_SAMPLE,
    PROTOCOL_VERSION,
    WAS_LATE,
    Command,
    Fault,
    RejectionReason,
    State,
    Status,
    encode_command,
    encode_force_command,
    encode_position,
)
from tests.harness.core_driver import (
    BOARD_CONSTANTS,
    PHASES,
    SETTINGS,
    UNIT_SPEED,
    CoreDriver,
    create_core,
    decrement_float,
    ffi,
    increment_float,
    parametrize_phases,
)

PARKED_PHASES = ("IDLE", "HOLD")
STATE_BY_PHASE = dict.fromkeys(PHASES, State.STOPPING) | {
    "IDLE": State.IDLE,
    "PROBE": State.PROBING,
    "SEEK": State.PROBING,
    "LIFT": State.LIFTING,
    "RUN": State.RUNNING,
    "HOLD": State.HOLDING,
}
BODY_BY_COMMAND = {Command.START: encode_position(2.0), Command.HOME: b"", Command.MARK: encode_position(2.0)}
parametrize_motion_commands = pytest.mark.parametrize("command", BODY_BY_COMMAND)


def create_ready_core(phase="IDLE", **overrides):
    core = create_core(phase, **overrides)
    core.encoder.ticks_since_motion = core.settings.standstill_ticks
    return core


@parametrize_phases
def test_drive_is_enabled_in_every_phase_except_idle(phase):
    core = create_core(phase)
    assert core.library.hil_is_driving(core.device) == (phase != "IDLE")


@pytest.mark.parametrize("direction", [1, -1])
def test_duty_is_force_over_full_scale_times_motor_direction(direction):
    core = CoreDriver()
    assert (
        core.send_request(Command.CONFIGURE, SETTINGS._replace(motor_direction=direction).to_bytes())
        == RejectionReason.NONE
    )
    assert core.machine.is_configured
    core.machine.phase, core.machine.next_force = PHASES.index("RUN"), 4.0
    core.guard.envelope = ffi.addressof(core.settings, "running_envelope")
    core.run_ticks()
    assert core.duty == direction * 0.25


@parametrize_phases
def test_configure_requires_parked_state_and_direction_change_requires_disabled_drive(phase):
    for overrides, expected_reason in (
        ({"force_limit": 9.0}, RejectionReason.OUTSIDE_FIRMWARE_LIMITS),
        ({}, RejectionReason.NONE if phase in PARKED_PHASES else RejectionReason.BUSY),
        ({"motor_direction": -1}, RejectionReason.NONE if phase == "IDLE" else RejectionReason.BUSY),
    ):
        core = create_core(phase)
        assert (
            core.send_request(Command.CONFIGURE, SETTINGS._replace(kp=7.0, **overrides).to_bytes())
            == expected_reason
        )
        assert core.settings.kp == (4.0 if expected_reason else 7.0)


@parametrize_motion_commands
def test_motion_commands_are_rejected_when_faulted_unconfigured_or_moving(command):
    faulted_core, moving_core = create_ready_core(), create_ready_core()
    faulted_core.machine.fault = Fault.LIMIT
    moving_core.encoder.ticks_since_motion -= 1
    for core, expected_reason in (
        (faulted_core, RejectionReason.FAULTED),
        (CoreDriver(), RejectionReason.NOT_CONFIGURED),
        (moving_core, RejectionReason.MOVING),
    ):
        assert (core.send_request(command, BODY_BY_COMMAND[command]), core.phase) == (expected_reason, "IDLE")


@parametrize_motion_commands
@parametrize_phases
@pytest.mark.parametrize("is_homed", [True, False])
def test_only_start_from_homed_hold_is_accepted_with_drive_enabled(command, phase, is_homed):
    core = (
        create_ready_core(phase, is_homed=is_homed)
        if phase == "IDLE"
        else create_core(phase, is_homed=is_homed)
    )
    is_accepted = phase == "IDLE" or (phase == "HOLD" and is_homed and command == Command.START)
    assert core.send_request(command, BODY_BY_COMMAND[command]) == (
        RejectionReason.NONE if is_accepted else RejectionReason.BUSY
    )
    assert is_accepted or core.phase == phase


def test_start_position_must_be_inside_running_envelope():
    for position in (0.02, 2.97, nan):
        assert (
            create_ready_core().send_request(Command.START, encode_position(position))
            == RejectionReason.OUTSIDE_FIRMWARE_LIMITS
        )
    for position in (0.03125, 2.9375):
        core = create_ready_core()
        assert core.send_request(Command.START, encode_position(position)) == RejectionReason.NONE
        assert core.phase == "PROBE"
        assert core.machine.lift_requested is True
        assert core.machine.start_position == position


@pytest.mark.parametrize(("home_position", "home_speed"), [(inf, 2.0), (0.125, 0.0)])
def test_start_without_home_switch_requires_mark(home_position, home_speed):
    core = create_ready_core(is_homed=False, home_speed=home_speed)
    core.machine.home_position = home_position
    assert (
        core.send_request(Command.HOME)
        == core.send_request(Command.START, encode_position(1.0))
        == RejectionReason.NOT_HOMED
    )
    assert core.send_request(Command.MARK, encode_position(2.0)) == RejectionReason.NONE
    assert core.phase == "IDLE"
    assert core.encoder.x == 2.0
    assert core.send_request(Command.START, encode_position(1.0)) == RejectionReason.NONE
    assert core.phase == "PROBE"


def test_mark_position_must_be_inside_transit_range():
    for position in (-0.25, 3.25, nan):
        core = create_ready_core(is_homed=False)
        assert (
            core.send_request(Command.MARK, encode_position(position))
            == RejectionReason.OUTSIDE_FIRMWARE_LIMITS
        )
        assert core.machine.is_homed is False
    for position in (increment_float(-0.25), decrement_float(3.25)):
        assert (
            create_ready_core().send_request(Command.MARK, encode_position(position)) == RejectionReason.NONE
        )


@pytest.mark.parametrize(
    ("command", "is_homed", "previous_x"),
    [(Command.HOME, True, 1.0), (Command.HOME, False, 0.0), (Command.START, False, 0.0)],
)
def test_only_repeated_homing_keeps_previous_position(command, is_homed, previous_x):
    core = create_ready_core(is_homed=is_homed)
    core.machine.previous_x = 9.0
    core.send_request(command, BODY_BY_COMMAND[command])
    assert core.machine.previous_x == previous_x


def test_home_clears_homed_flag_and_requests_no_lift():
    core = create_ready_core()
    core.send_request(Command.HOME)
    assert (core.phase, core.machine.is_homed, core.machine.lift_requested) == ("PROBE", False, False)


@parametrize_phases
def test_stop_brakes_active_phases_and_does_not_end_hold(phase):
    core = create_core(phase)
    expected_phase = {"PROBE": "IDLE", "SEEK": "BRAKE", "LIFT": "BRAKE", "RUN": "BRAKE"}.get(phase, phase)
    assert (core.send_request(Command.STOP), core.phase) == (RejectionReason.NONE, expected_phase)


@parametrize_phases
def test_reset_clears_fault_when_parked_and_retries_release(phase):
    core = create_core(phase)
    core.machine.fault, core.machine.switches = Fault.LIMIT, HOME_SWITCH
    expected_by_phase = {
        "IDLE": (RejectionReason.NONE, ("IDLE", "NONE")),
        "HOLD": (RejectionReason.NONE, ("BRAKE", "NONE")),
    }
    assert (core.send_request(Command.RESET), core.state) == expected_by_phase.get(
        phase, (RejectionReason.BUSY, (phase, "LIMIT"))
    )


@pytest.mark.parametrize("switch", [ESTOP_SWITCH, LIMIT_SWITCH])
def test_reset_is_rejected_while_switch_is_open(switch):
    core = CoreDriver(latched_fault=Fault.REBOOT)
    core.machine.switches = switch
    assert (core.send_request(Command.RESET), core.state) == (RejectionReason.SWITCH_OPEN, ("IDLE", "REBOOT"))


@parametrize_phases
def test_keep_alive_resets_command_timeout_except_in_run_phase(phase):
    core = create_core(phase)
    core.machine.ticks_since_command = 7
    core.send_bytes(encode_command(Command.KEEP_ALIVE))
    assert core.machine.ticks_since_command == (7 if phase == "RUN" else 0)


def test_force_command_is_applied_without_response():
    core = create_core("RUN")
    core.machine.sample_index = 0x01020304
    core.send_bytes(encode_force_command(0x01020304, 2.5))
    assert (core.run_ticks(4), core.read_message()) == (2.5, None)


def test_retransmitted_request_is_acknowledged_but_executed_once():
    core = CoreDriver(latched_fault=Fault.LIMIT)
    for fault in (Fault.NONE, Fault.ESTOP):
        core.send_bytes(encode_command(Command.RESET, 7))
        core.run_ticks()
        status = core.read_message()
        assert (status.acknowledged_request, status.fault, core.read_message()) == (7, fault, None)
        core.machine.fault = Fault.ESTOP


@pytest.mark.parametrize(
    ("message_type", "body_length"),
    [
        (0, 0),
        (10, 0),
        (0x82, 0),
        (Command.RESET, 1),
        (Command.START, 3),
        (Command.START, 5),
        (Command.FORCE, 4),
        (Command.CONFIGURE, 0),
    ],
)
def test_unknown_type_or_wrong_length_is_rejected_as_malformed(message_type, body_length):
    core = create_ready_core()
    core.send_bytes(encode_frame(bytes((PROTOCOL_VERSION, message_type, 7)) + b"x" * body_length))
    core.run_ticks()
    status = core.read_message()
    assert status.acknowledged_request == 7
    assert status.rejection_reason == RejectionReason.MALFORMED
    assert status.state == State.IDLE


def test_frame_with_incomplete_header_is_ignored():
    core = create_ready_core()
    core.send_bytes(encode_frame(bytes((PROTOCOL_VERSION, Command.HELLO))))
    core.run_ticks()
    assert core.read_message() is None


@pytest.mark.parametrize(
    "header",
    [
        (PROTOCOL_VERSION, Command.HELLO, 0),
        (PROTOCOL_VERSION - 1, Command.RESET, 3),
        (PROTOCOL_VERSION + 1, Command.RESET, 3),
    ],
)
def test_hello_or_version_mismatch_returns_identity_and_resets_request_number(header):
    core = CoreDriver(latched_fault=Fault.LIMIT)
    core.send_request(Command.STOP)
    core.send_bytes(encode_frame(bytes(header)))
    core.run_ticks()
    status, identity, third_message = (core.read_message() for _ in range(3))
    assert status.acknowledged_request == 0
    assert status.fault == Fault.LIMIT
    assert identity == BOARD_CONSTANTS
    assert third_message is None


@parametrize_phases
def test_periodic_status_has_sample_flag_only_in_run_phase(phase):
    core = create_core(phase, is_homed=False)
    core.machine.is_configured = False
    status = core.read_message()
    assert (status.state, status.flags) == (STATE_BY_PHASE[phase], IS_SAMPLE if phase == "RUN" else 0)


def test_status_reports_machine_fields():
    core = create_ready_core("RUN")
    machine = core.machine
    machine.sample_index = 0x01020304
    machine.next_force = 2.5
    machine.was_late = True
    core.device.reader.rejected_frame_count = 9
    core.send_request(Command.HOME)
    core.run_tick_at(1.0, delta=1)
    flags = WAS_LATE | IS_CONFIGURED | IS_HOMED | IS_AT_STANDSTILL
    assert core.read_message() == Status(
        1, RejectionReason.BUSY, State.RUNNING, Fault.NONE, flags, 9, 0x01020304, 1.0, UNIT_SPEED, 2.5
    )


@pytest.mark.parametrize("first_phase", ["SEEK", "LIFT"])
def test_lifting_status_reports_mean_force_of_period(first_phase):
    core = create_core("IDLE")
    core.send_request(Command.CONFIGURE, SETTINGS._replace(settling_timeout_ticks=999).to_bytes())
    core.machine.force_sum = 77.0
    for tick_index in range(10):
        core.machine.phase = PHASES.index(first_phase if tick_index < 5 else "LIFT")
        core.machine.applied_force = 0.5 + tick_index / 4
        core.run_ticks()
    assert core.read_message().applied_force == pytest.approx(0.5 + 4.5 / 4)


@parametrize_phases
def test_state_change_is_reported_immediately_unless_replies_are_deferred(phase):
    core = create_core(phase)
    core.machine.ticks_since_sample, core.device.reported_state = 1, 99
    assert (core.read_message() is not None) == (phase in ("IDLE", "PROBE", "SEEK", "BRAKE"))
    assert core.read_message() is None


def test_identity_replaces_periodic_status_while_replies_are_deferred():
    holding_core, running_core = create_core("HOLD"), create_core("RUN")
    holding_core.device.reported_state = State.HOLDING
    for core in (holding_core, running_core):
        core.send_bytes(encode_command(Command.HELLO))
    assert holding_core.read_message() == BOARD_CONSTANTS
    assert running_core.read_message().flags & IS_SAMPLE
