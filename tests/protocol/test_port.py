"""Exclusive access, baud rates, DTR and URLs, on pseudo-terminals and a local server."""

import errno
import os
import socket
import struct
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import serial
from serial import rfc2217

from hil.api.sessions import open_session
from hil.boards.passive_status import read_status_passively
from hil.config import load_config
from hil.errors import BadInput, LinkFailed
from hil.protocol.port import SerialPort
from tests.harness.child_processes import wait_until

if sys.platform != "linux":
    pytest.skip("uses Linux's terminal ioctls", allow_module_level=True)

import fcntl
import termios

from serial.serialposix import BOTHER, TCGETS2

UNPRIVILEGED_USER_ID = 65534


@pytest.fixture
def terminal():
    master_fd, slave_fd = os.openpty()
    yield SimpleNamespace(master_fd=master_fd, slave_fd=slave_fd, path=os.ttyname(slave_fd))
    os.close(master_fd)
    os.close(slave_fd)


def get_baud(descriptor):
    return struct.unpack_from("I", fcntl.ioctl(descriptor, TCGETS2, bytes(64)), 40)[0]


def can_open_without_lock(path):
    """Open `path` as avrdude does, in a process that is not root, because root ignores exclusive mode."""
    Path(path).chmod(0o666)
    user_id = UNPRIVILEGED_USER_ID if os.geteuid() == 0 else None
    command = ["sh", "-c", ': < "$0"', os.path.realpath(path)]
    return subprocess.run(command, user=user_id, cwd="/", capture_output=True).returncode == 0


def test_open_port_excludes_programs_that_take_no_lock(terminal):
    with closing(SerialPort(terminal.path, 115200)):
        assert not can_open_without_lock(terminal.path)
    assert can_open_without_lock(terminal.path)


def test_mock_ends_exclusive_mode_of_killed_client(tmp_path):
    link_path = tmp_path / "rig"
    with subprocess.Popen([sys.executable, "-m", "hil", "mock", "--link", link_path]) as mock_process:
        try:
            wait_until(link_path.exists, timeout=60)
            with open_session(str(link_path), load_config()) as session:
                assert not can_open_without_lock(link_path)
                session.connection.port._serial.close()  # as the kernel does after SIGKILL
                wait_until(lambda: can_open_without_lock(link_path), timeout=10)
        finally:
            mock_process.terminate()


@pytest.mark.parametrize(
    ("error_number", "expected_pattern"),
    [(errno.EBUSY, "in use by another program.*ModemManager"), (errno.EACCES, "dialout")],
)
def test_open_error_names_its_causes(mocker, error_number, expected_pattern):
    mocker.patch.object(serial.Serial, "open", side_effect=serial.SerialException(error_number, "failed"))
    with pytest.raises(LinkFailed, match=expected_pattern):
        SerialPort("rig", 115200)


def test_custom_baud_is_set_where_tcsetattr_rejects_it(terminal, mocker):
    attributes, set_attributes = termios.tcgetattr(terminal.slave_fd), termios.tcsetattr
    attributes[2] |= termios.HUPCL
    set_attributes(terminal.slave_fd, termios.TCSANOW, attributes)

    def reject_custom_baud(descriptor, when, attributes):
        """As glibc 2.42 does while setting such a rate, and macOS afterwards."""
        if BOTHER in attributes[4:6]:
            raise termios.error(errno.EINVAL, "Invalid argument")
        set_attributes(descriptor, when, attributes)

    mocker.patch("termios.tcsetattr", reject_custom_baud)
    for baud in (250000, 250000, 115200):
        SerialPort(terminal.path, baud).close()
        assert get_baud(terminal.slave_fd) == baud
        assert not termios.tcgetattr(terminal.slave_fd)[2] & termios.HUPCL


def test_passive_read_skips_unsupported_rate_unless_configured(terminal, mocker):
    mocker.patch.object(serial.Serial, "_set_special_baudrate", side_effect=ValueError("unsupported"))
    mocker.patch("hil.boards.passive_status._STATUS_TIMEOUT", 0.01)
    mocker.patch.object(SerialPort, "read", return_value=b"a sketch's output")
    assert read_status_passively(terminal.path, [115200, 250000, 9600]) is None
    with pytest.raises(BadInput, match=r"rig\.baud 250000"):
        read_status_passively(terminal.path, [250000, 115200])


@pytest.mark.parametrize(("platform", "expected_dtr"), [("win32", False), ("linux", True)])
def test_passive_read_causes_no_edge_on_dtr(terminal, mocker, platform, expected_dtr):
    """Windows drops DTR on close, whereas hil leaves it asserted elsewhere."""
    dtr_states = []
    mocker.patch("hil.protocol.port.sys", SimpleNamespace(platform=platform))
    mocker.patch("hil.boards.passive_status._STATUS_TIMEOUT", 0)
    mocker.patch.object(serial.Serial, "_update_dtr_state", lambda port: dtr_states.append(port.dtr))
    read_status_passively(terminal.path, [115200])
    assert dtr_states == [expected_dtr]


@pytest.mark.parametrize(
    ("vendor_id", "baud", "is_supported", "expected_baud"),
    [
        (0x1A86, 115200, True, 117647),
        (0x0403, 57600, True, 58824),
        (0x1A86, 115200, False, 115200),
        (0x1A86, 250000, True, 250000),
        (0x2341, 115200, True, 115200),
    ],
)
def test_adapter_is_set_to_actual_rate_of_board(
    terminal, mocker, tmp_path, vendor_id, baud, is_supported, expected_baud
):
    (tmp_path / "by-id").symlink_to(terminal.path)
    mocker.patch(
        "serial.tools.list_ports.comports",
        return_value=[SimpleNamespace(device=terminal.path, vid=vendor_id)],
    )
    mocker.patch("hil.api.sessions.Connection")
    if not is_supported:
        mocker.patch.object(serial.Serial, "_set_special_baudrate", side_effect=ValueError("unsupported"))
    with open_session(str(tmp_path / "by-id"), load_config(None, {"rig.baud": baud})):
        assert get_baud(terminal.slave_fd) == expected_baud


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial.rfc2217")
def test_rfc2217_port_carries_bytes():
    def echo_data(listener):
        with listener.accept()[0] as connection, serial.serial_for_url("loop://") as device:
            manager = rfc2217.PortManager(device, SimpleNamespace(write=connection.sendall))
            while data := connection.recv(1024):
                connection.sendall(b"".join(manager.escape(b"".join(manager.filter(data)))))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=echo_data, args=(listener,), daemon=True).start()
        with closing(SerialPort(f"rfc2217://127.0.0.1:{listener.getsockname()[1]}", 115200)) as port:
            port.write(b"\xff")
            wait_until(lambda: port.read() == b"\xff", timeout=10)
