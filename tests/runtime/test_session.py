"""Timing, faults, stops and homing, on a mock that persists across runs."""

import errno
import threading

import numpy as np
import pytest

from hil.control.step import LATE
from hil.errors import BadInput, Interrupted
from hil.protocol.messages import Fault, State
from hil.runtime.faults import DeviceFaultError
from hil.storage.run_format import LogRow
from hil.storage.run_writer import RunWriter
from tests.harness.files import read_log


def is_parked_safely(mock):
    motion = mock.motion
    return (
        mock.status.state == State.IDLE
        and abs(motion.v) < 1e-3
        and -0.01 <= motion.min_position < motion.max_position <= 3
    )


def make_stall_callback(harness, duration_ms, stall_tick_index):
    """Return an `on_tick` callback that delays the command of one tick by `duration_ms`."""
    return lambda tick_index: tick_index == stall_tick_index and harness.mock.advance_ticks(duration_ms)


def test_jitter_below_actuation_delay_does_not_affect_plant(create_harness):
    harness, rng = create_harness(), np.random.default_rng(1)
    expected_log = read_log(create_harness().run_pid()["folder"])
    log = read_log(harness.run_pid(lambda _: harness.mock.advance_ticks(int(rng.integers(29))))["folder"])
    assert not np.any(log["flags"] & LATE)
    assert np.array_equal(log[["x", "u"]], expected_log[["x", "u"]])


def test_late_command_is_applied_on_arrival_and_flagged(create_harness):
    harness = create_harness()
    log = read_log(harness.run_pid(make_stall_callback(harness, 60, stall_tick_index=3))["folder"])
    assert np.flatnonzero(log["flags"] & LATE).tolist() == [4]
    assert log["u_applied"][4] == pytest.approx(log["u"][3])


def test_command_for_stale_sample_is_dropped(create_harness):
    harness = create_harness()
    log = read_log(harness.run_pid(make_stall_callback(harness, 120, stall_tick_index=3))["folder"])
    assert log["t"][4] == 0.5
    assert log["u_applied"][4] == pytest.approx(log["u"][2])


def test_fault_stays_latched_until_reset(create_harness):
    harness = create_harness()
    record = harness.run_pid(make_stall_callback(harness, 400, stall_tick_index=3))
    assert (record["exit_code"], record["rig"]["fault"]) == (3, "EXPIRED")
    assert is_parked_safely(harness.mock)
    with pytest.raises(DeviceFaultError, match=r"previously latched fault EXPIRED.*hil reset"):
        harness.run_pid()
    status_before, status_after = harness.open_session().reset_fault()
    assert (status_before.fault, status_after.fault) == (Fault.EXPIRED, Fault.NONE)
    assert harness.run_pid()["outcome"] == "completed"


def test_stop_request_parks_without_fault(create_harness):
    harness = create_harness()
    record = harness.run_pid(lambda tick_index: tick_index == 9 and harness.run_state.request_stop())
    assert (record["outcome"], record["exit_code"], record["ticks"]) == ("interrupted", 130, 10)
    assert is_parked_safely(harness.mock)
    assert harness.run_pid()["outcome"] == "completed"


def test_stop_request_before_start_prevents_motion(create_harness):
    harness = create_harness()
    session = harness.open_session()
    session.run_state.request_stop()
    with pytest.raises(Interrupted):
        session.prepare_rig(harness.config)
    assert harness.mock.motion.peak_command == 0


def test_reference_offset_is_clamped_to_holdable_range(create_harness):
    harness = create_harness()

    def set_reference_offset(tick_index):
        harness.run_state.reference_offset = 0.0 if tick_index < 9 else 0.25 if tick_index < 19 else 9.0

    record = harness.run_pid(set_reference_offset)
    references = read_log(record["folder"])["r"]
    assert references[[9, 10, 19]].tolist() == [1.5, 1.75, 1.75]
    assert 2.5 < references[20] < 2.95
    assert record["events"][0]["t"] == 1.0


def test_log_write_error_parks_rig(create_harness, mocker):
    original_write_row = RunWriter.write_row

    def write_row_until_disk_full(writer, row):
        if writer.record["ticks"] >= 7:
            raise OSError(errno.ENOSPC, "No space left on device")
        original_write_row(writer, row)

    mocker.patch.object(RunWriter, "write_row", write_row_until_disk_full)
    harness = create_harness()
    record = harness.run_pid()
    assert (record["outcome"], record["ticks"]) == ("failed", 7)
    assert "No space left" in record["cause"]
    assert is_parked_safely(harness.mock)


def test_stalled_disk_does_not_block_ticks(create_harness, mocker):
    original_write_row, disk_ready_event = RunWriter.write_row, threading.Event()

    def write_row_when_disk_ready(writer, row):
        if isinstance(row, LogRow):
            assert disk_ready_event.wait(30)
        original_write_row(writer, row)

    mocker.patch.object(RunWriter, "write_row", write_row_when_disk_ready)
    record = create_harness().run_pid(
        lambda tick_index: tick_index == 49 and disk_ready_event.set(), is_real_time=True
    )
    assert (record["outcome"], len(read_log(record["folder"]))) == ("completed", 50)


def test_home_with_position_sets_zero_without_switch(create_harness):
    harness = create_harness(rig__home_position=None, mock__position=0.1, plant__coulomb=0.15)
    session = harness.open_session()
    session.prepare_rig(harness.config)
    session.home_rig(0.1)
    true_positions = []
    log = read_log(harness.run_pid(lambda _: true_positions.append(harness.mock.motion.x))["folder"])
    assert log["x"][[0, -1]] == pytest.approx([true_positions[0], true_positions[-1]], abs=1e-4)


def test_home_command_finds_switch_and_parks(hil):
    result = hil(
        "home", "--port", "mock", "--set", "mock.position=0.1", "--set", "plant.coulomb=0.15", "--json"
    )
    assert (result.json["homed"], result.json["state"]) == (True, "IDLE")
    assert abs(result.json["x"]) < 0.005


def test_reset_releases_held_mass_after_load_removal(create_harness):
    harness = create_harness(plant__load=-1)
    assert harness.run_pid()["rig"]["state"] == "HOLDING"
    assert harness.open_session().reset_fault()[1].state == State.HOLDING
    harness.mock.load = 0.0
    harness.open_session().reset_fault()
    assert is_parked_safely(harness.mock)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"limits.force": 12}, "exceed the firmware limits"),
        ({"limits.position_max": 3.5}, "exceed the firmware limits"),
        ({"rig.counts_per_metre": 5000}, "built with 10000"),
        ({"rig.encoder_direction": -1}, "built with 1"),
    ],
)
def test_config_incompatible_with_board_is_rejected_before_motion(
    create_harness, overrides, expected_message
):
    harness = create_harness()
    with pytest.raises(BadInput, match=expected_message):
        harness.run_pid(overrides=overrides)
    assert harness.mock.motion.peak_command == 0


def test_run_uses_coarser_board_encoder_resolution(create_harness):
    record = create_harness(sensor__resolution=0.0005).run_pid(overrides={"sensor.resolution": 0.0001})
    assert record["config"]["sensor"]["resolution"] == pytest.approx(0.0005)


def test_start_waits_for_moving_mass_to_stop(create_harness):
    harness = create_harness()
    session = harness.open_session()
    session.prepare_rig(harness.config)
    harness.mock.motion = harness.mock.motion._replace(v=0.01)
    harness.mock.advance_ticks(200)
    start_time = harness.port.get_time()
    session.start_lift(2.0)
    assert session.connection.status.state == State.PROBING
    assert harness.port.get_time() - start_time > 1
