"""The failure modes of a serial link."""

import errno
import os
import termios
from itertools import count
from typing import BinaryIO, NamedTuple

import numpy as np
import pytest
import serial

from hil.control.step import LATE
from hil.errors import LinkFailed
from hil.mock.ports import VirtualPort
from hil.protocol.frames import FrameReader, encode_frame
from hil.protocol.messages import Command, Fault, State
from hil.protocol.port import SerialPort
from tests.harness.files import read_log


class PseudoTerminal(NamedTuple):
    master_file: BinaryIO
    slave_path: str


@pytest.fixture
def terminal():
    master_fd, slave_fd = os.openpty()
    with open(master_fd, "r+b", buffering=0) as master_file, open(slave_fd, "rb"):  # noqa: PTH123
        yield PseudoTerminal(master_file, os.ttyname(slave_fd))


@pytest.mark.parametrize("fault", ["deaf@open+0:for=3", "banner@open+0", "pieces"])
def test_recoverable_link_fault_does_not_change_run(create_harness, fault):
    expected_log = read_log(create_harness().run_pid()["folder"])
    log = read_log(create_harness(mock__faults=fault).run_pid()["folder"])
    assert not np.any(log["flags"] & LATE)
    assert np.array_equal(log[["x", "u"]], expected_log[["x", "u"]])


@pytest.mark.parametrize("fault", ["lost", "corrupt"])
def test_corrupt_frames_are_dropped_and_counted(create_harness, fault):
    record = create_harness(mock__faults=fault).run_pid(duration=30)
    log = read_log(record["folder"])
    assert record["outcome"] == "completed"
    assert min(record["rig"]["frames_rejected_by_host"], record["rig"]["frames_rejected_by_board"]) > 0
    assert set(log["u_applied"][1:]) <= set(log["u"].astype(np.float32).tolist())


def test_handshake_times_out_within_ten_seconds(create_harness):
    harness = create_harness(mock__faults="deaf@open+0:for=60")
    with pytest.raises(LinkFailed, match=r"no handshake response.*hil flash"):
        harness.open_session()
    assert 3 < harness.port.get_time() < 10


def test_lost_request_is_resent(create_harness):
    class RequestDroppingPort(VirtualPort):
        request_indices = count()

        def write(self, data):
            (payload,) = FrameReader().feed_bytes(data)
            if payload[1] in (Command.FORCE, Command.KEEP_ALIVE) or next(self.request_indices) % 2:
                super().write(data)

    record = create_harness(RequestDroppingPort).run_pid()
    assert (record["outcome"], record["rig"]["fault"]) == ("completed", None)


def test_unplugged_rig_parks_and_log_is_complete(create_harness):
    harness = create_harness(mock__faults="unplug@2.05:for=60")
    record = harness.run_pid()
    assert (record["exit_code"], record["ticks"], len(read_log(record["folder"]))) == (4, 21, 21)
    assert record["metrics"]["iae"] > 0
    harness.mock.advance_ticks(20_000)
    assert (harness.mock.status.state, harness.mock.status.fault) == (State.IDLE, Fault.EXPIRED)
    assert harness.mock.motion.min_position > -0.01


def test_board_reboot_ends_run_and_is_reported(create_harness):
    record = create_harness(mock__faults="reboot@2.05").run_pid()
    assert "rebooted" in record["cause"]
    assert record["ticks"] == 21


def test_protocol_version_mismatch_is_reported_before_motion(create_harness):
    class NewerProtocolPort(VirtualPort):
        def read(self):
            return b"".join(
                encode_frame(b"\x63" + payload[1:]) for payload in FrameReader().feed_bytes(super().read())
            )

    harness = create_harness(NewerProtocolPort)
    with pytest.raises(LinkFailed, match="protocol version 99"):
        harness.run_pid()
    assert harness.mock.motion.peak_command == 0


def test_full_transmit_buffer_blocks_neither_write_nor_close(terminal):
    port = SerialPort(terminal.slave_path, 115200)
    with pytest.raises(LinkFailed, match="stopped reading"):
        port.write(bytes(1 << 20))
    with pytest.raises(LinkFailed, match="stopped reading"):
        port.write(bytes(1 << 20))  # now the buffer is full from the first byte
    port.close()


def test_partial_writes_deliver_bytes_once_and_in_order(terminal, mocker):
    port, original_write = SerialPort(terminal.slave_path, 115200), os.write
    mocker.patch("os.write", lambda descriptor, data: original_write(descriptor, data[:3]))
    port.write(b"0123456789")
    port.write(b"!")
    received_bytes = b""
    while not received_bytes.endswith(b"!"):
        received_bytes += terminal.master_file.read(100)
    port.close()
    assert received_bytes == b"0123456789!"


def test_disconnected_port_raises_link_failed(terminal):
    port = SerialPort(terminal.slave_path, 115200)
    terminal.master_file.close()
    for operation in (port.read, lambda: port.write(b"x")):
        with pytest.raises(LinkFailed, match="unplugged"):
            operation()
    port.close()


@pytest.mark.parametrize("error", [OSError(errno.EIO, "gone"), termios.error(errno.EIO, "gone")])
def test_os_and_termios_errors_on_read_raise_link_failed(terminal, mocker, error):
    port = SerialPort(terminal.slave_path, 115200)
    mocker.patch.object(serial.Serial, "read", side_effect=error)
    with pytest.raises(LinkFailed, match="unplugged"):
        port.read()
    port.close()


def test_second_open_fails_without_consuming_input(terminal):
    first_port = SerialPort(terminal.slave_path, 115200)
    terminal.master_file.write(b"for the first")
    with pytest.raises(LinkFailed, match="in use"):
        SerialPort(terminal.slave_path, 115200)
    assert first_port.read() == b"for the first"
    first_port.close()


def test_close_leaves_dtr_asserted(terminal):
    attributes = termios.tcgetattr(terminal.master_file)
    attributes[2] |= termios.HUPCL
    termios.tcsetattr(terminal.master_file, termios.TCSANOW, attributes)
    SerialPort(terminal.slave_path, 115200).close()
    assert not termios.tcgetattr(terminal.master_file)[2] & termios.HUPCL


def test_open_requests_low_latency_mode(terminal, mocker):
    set_mode_mock = mocker.patch.object(serial.Serial, "set_low_latency_mode")
    SerialPort(terminal.slave_path, 115200).close()
    set_mode_mock.assert_called_once_with(True)


@pytest.mark.parametrize(
    ("port_name", "expected_hint"),
    [
        ("absent", "brltty"),
        (".", "not a serial port"),
        ("/dev/tty.usbmodem1", "/dev/cu.usbmodem1"),
        ("nonsense://x", "cannot use"),
    ],
)
def test_invalid_port_name_is_bad_input(hil, port_name, expected_hint):
    result = hil("run", "--policy", "pid", "--port", port_name)
    assert result.exit_code == 2
    assert expected_hint in result.stderr
