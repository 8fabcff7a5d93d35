"""Each scenario runs on the core compiled for the host, and on each board target's image in its emulator."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from hil.config import load_config
from hil.config.fault_injection import FAULT_KINDS
from hil.mock.rig import MockRig
from hil.protocol.messages import (
    IS_CONFIGURED,
    IS_HOMED,
    Command,
    Fault,
    RejectionReason,
    State,
    encode_position,
)
from hil.runtime.faults import DeviceFaultError
from hil.safety.firmware_settings import compute_firmware_settings
from tests.harness.board import make_holding_controller
from tests.harness.drive_shutdown import measure_drive_shutdown, prepare_stationary_mass
from tests.harness.files import read_log

# The rows of the table in docs/mock.md: fault, state, cause, exit code.
DOCUMENTED_OUTCOMES = re.findall(
    r"^\| `([^`]+)` \| `(\w+)` \| `?(\w+)`? \| (\d) \|$",
    (Path(__file__).parents[2] / "docs/mock.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)


def assert_parked_within_limits(mock, expected_state=State.IDLE):
    motion = mock.motion
    assert mock.status.state == expected_state
    assert -0.01 <= motion.min_position <= motion.max_position < 3
    assert motion.peak_command <= 10
    assert abs(motion.v) < 0.005


@pytest.fixture
def run_on_mock(hil, board_name, mocker):
    """Return a function that calls `hil run` on the board, and returns the result and the `MockRig`."""

    def run_command(*arguments):
        constructor_spy = mocker.spy(MockRig, "__init__")
        result = hil(
            "run", "--port", "mock", "--fast", "--json", "--set", f"mock.board={board_name}", *arguments
        )
        return result, constructor_spy.call_args.args[0]

    return run_command


def test_run_matches_simulator_and_parks(run_on_mock, hil):
    result, mock = run_on_mock("--policy", "pid", "--duration", 8, "--out", "board")
    hil("eval", "--policy", "pid", "--duration", 8, "--out", "simulator")
    assert (result.exit_code, result.json["metrics"]["late_ticks"]) == (0, 0)
    assert np.abs(read_log("board")["x"] - read_log("simulator")["x"]).max() < 0.01
    assert_parked_within_limits(mock)


def test_small_rig_with_inverted_directions_tracks_reference(run_on_mock):
    rig_settings = ("counts_per_metre=40000", "newtons_at_full_duty=55", "baud=250000")
    rig_settings += ("encoder_direction=-1", "motor_direction=-1")
    set_options = [argument for setting in rig_settings for argument in ("--set", f"rig.{setting}")]
    result, mock = run_on_mock(
        "--policy", "pid", "--config", "desk", "--duration", 1, "--out", "run", *set_options
    )
    assert (result.exit_code, result.json["metrics"]["late_ticks"]) == (0, 0)
    assert read_log("run")["x"][-1] == pytest.approx(0.01, abs=0.0005)
    assert -0.03 < mock.motion.min_position < mock.motion.max_position < 0.03


@pytest.mark.parametrize("initial_position", [0.2, -0.2])
def test_mass_with_initial_offset_is_homed_before_lift(create_harness, initial_position):
    harness = create_harness({"mock.position": initial_position, "plant.coulomb": 0.21})
    assert not harness.connection.status.flags & IS_HOMED
    status = harness.lift_mass(0.5)
    assert status.x == pytest.approx(harness.mock.motion.x, abs=0.001)
    harness.mock.motion = harness.mock.motion._replace(min_position=0.5)
    harness.run_controller(lambda _: -10.0, 2)
    harness.wait_until_parked()
    assert_parked_within_limits(harness.mock)


@pytest.mark.parametrize(("start_position", "force"), [(0.1, 1e30), (2.9, -10.0)])
def test_guard_stops_full_force_motion_without_losing_counts(create_harness, start_position, force):
    harness = create_harness()
    harness.lift_mass(start_position)
    assert harness.run_controller(lambda _: force, 2).fault == Fault.LIMIT
    assert harness.wait_until_parked().x == pytest.approx(harness.mock.motion.x, abs=0.0003)
    assert_parked_within_limits(harness.mock)


def test_force_expires_after_three_periods_without_commands(create_harness):
    harness = create_harness()
    harness.lift_mass(0.5)
    last_index = harness.run_controller(make_holding_controller(0.5), 0.5).sample_index
    assert harness.run_controller(lambda _: 1.0, 0.01).sample_index == last_index + 1
    assert harness.wait_without_commands(0.15).state == State.RUNNING
    assert harness.wait_without_commands(0.01).fault == Fault.EXPIRED
    harness.wait_until_parked()
    assert_parked_within_limits(harness.mock)


@pytest.mark.parametrize("force", [math.nan, -math.inf])
def test_non_finite_force_latches_fault_and_is_never_applied(create_harness, force):
    harness = create_harness()
    harness.lift_mass(0.5)
    assert harness.run_controller(lambda _: force, 1).fault == Fault.NOT_FINITE
    harness.wait_until_parked()
    assert_parked_within_limits(harness.mock)
    assert harness.mock.motion.max_position < 0.52


def test_mass_under_outward_load_is_held_until_load_is_removed(create_harness):
    harness = create_harness({"plant.load": -1.0})
    harness.lift_mass(0.5)
    harness.run_controller(make_holding_controller(0.5), 1)
    harness.session.park_rig()
    harness.wait_without_commands(3)
    assert_parked_within_limits(harness.mock, State.HOLDING)
    assert harness.mock.motion.force == pytest.approx(1.0, abs=0.5)
    harness.mock.load = 0.0
    harness.session.reset_fault()
    assert_parked_within_limits(harness.mock)


def test_first_fault_persists_across_reboots_until_cleared(create_harness):
    harness = create_harness()
    harness.mock.inject("limit:for=0.05")
    harness.wait_without_commands(0.2)
    for later_fault in ("estop:for=0.05", "reboot", "hang", "reboot"):
        harness.mock.inject(later_fault)
        assert harness.wait_without_commands(0.3).fault == Fault.LIMIT_SWITCH
    with pytest.raises(DeviceFaultError):
        harness.lift_mass(0.5)
    harness.session.reset_fault()
    harness.wait_without_commands(0.1)
    harness.mock.inject("reboot")
    assert harness.wait_without_commands(0.3).fault == Fault.NONE


@pytest.mark.parametrize(
    ("switch", "expected_fault"), [("estop", Fault.ESTOP), ("limit", Fault.LIMIT_SWITCH)]
)
def test_open_switch_is_detected_at_boot_and_blocks_reset(create_harness, switch, expected_fault):
    harness = create_harness()
    harness.mock.inject("reboot")
    harness.mock.inject(f"{switch}:for=10")
    assert harness.wait_without_commands(0.3).fault == expected_fault
    assert harness.connection.send_request(Command.RESET).rejection_reason == RejectionReason.SWITCH_OPEN


def test_reboot_while_idle_clears_homing_and_settings_without_fault(create_harness):
    harness = create_harness()
    harness.session.prepare_rig(harness.config)
    assert harness.session.home_rig(0.1).flags & IS_HOMED
    harness.mock.inject("reboot")
    status = harness.wait_without_commands(0.3)
    assert (status.fault, status.flags & (IS_HOMED | IS_CONFIGURED)) == (Fault.NONE, 0)


@pytest.mark.parametrize("limit_overrides", [{"force": 10.01}, {"position_max": 3.1}, {"position_min": -0.1}])
def test_limits_outside_board_constants_are_rejected(create_harness, limit_overrides):
    harness = create_harness()
    settings = compute_firmware_settings(
        load_config(None, {"limits": limit_overrides}), harness.connection.constants
    )
    assert (
        harness.connection.send_request(Command.CONFIGURE, settings.to_bytes()).rejection_reason
        == RejectionReason.OUTSIDE_FIRMWARE_LIMITS
    )
    assert (
        harness.connection.send_request(Command.START, encode_position(1)).rejection_reason
        == RejectionReason.NOT_CONFIGURED
    )
    assert harness.mock.motion.peak_command == 0


@pytest.mark.parametrize(
    ("fault_kind", "deadline_ms"), [("estop", 1), ("limit", 1), ("reboot", 1), ("jump", 1), ("hang", 16)]
)
def test_fault_disables_drive_within_deadline(create_harness, fault_kind, deadline_ms):
    result = measure_drive_shutdown(create_harness(), prepare_stationary_mass, fault_kind)
    assert result.latency_ms <= deadline_ms
    assert result.min_position == pytest.approx(-1.06, abs=0.02)  # the free oscillation from 1.5 m


def test_docs_list_an_outcome_for_every_fault_kind():
    assert {re.split("[@:]", fault)[0] for fault, *_ in DOCUMENTED_OUTCOMES} == set(FAULT_KINDS)


@pytest.mark.parametrize(("fault", "state", "cause", "exit_code"), DOCUMENTED_OUTCOMES)
def test_fault_outcome_matches_docs(run_on_mock, mocker, fault, state, cause, exit_code):
    close_port = mocker.patch("hil.mock.ports.VirtualPort.close")
    task_options = ("--start", 0.5, "--reference", "sine:0.5,0.2,0.3", "--duration", 4)
    result, mock = run_on_mock("--policy", "pid", *task_options, "--set", f"mock.faults={fault}")
    close_port.assert_called_once()
    for _ in range(200):  # after a link failure, the board completes its stop without the host
        if not mock.status.is_parked:
            mock.advance_ticks(100)
    mock.board.close()
    assert (mock.status.state.name, mock.status.fault.name, result.exit_code) == (
        state,
        cause.upper(),
        int(exit_code),
    )
    if mock.status.fault < Fault.ESTOP:
        assert_parked_within_limits(mock)
    if result.exit_code == 3:
        assert cause in result.stderr
