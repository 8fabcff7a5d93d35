"""Read a board's state without transmitting to it."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from hil.protocol.frames import FrameReader
from hil.protocol.messages import State, decode_state
from hil.protocol.port import SerialPort, UnsupportedBaudError

_STATUS_TIMEOUT = 2.2  # s; the firmware sends a status in every control period


class PassiveStatus(NamedTuple):
    protocol_version: int
    state: State


def read_status_passively(port_name: str, baud_rates: Sequence[int]) -> PassiveStatus | None:
    """Return the first status on `port_name`, or None if the board runs no version of this firmware.

    The port must support the first of `baud_rates`. The next is tried only if bytes arrived, but no status.
    """
    for baud in baud_rates:
        reader, has_received_data = FrameReader(), False
        try:
            port = SerialPort(port_name, baud, assert_dtr=False)  # an edge on DTR resets an Arduino
        except UnsupportedBaudError:
            if baud == baud_rates[0]:
                raise
            continue
        with closing(port):
            deadline = port.get_time() + _STATUS_TIMEOUT
            while port.get_time() < deadline:
                data = port.read()
                has_received_data |= bool(data)
                for payload in reader.feed_bytes(data):
                    if (state := decode_state(payload)) is not None:
                        return PassiveStatus(payload[0], state)
        if not has_received_data:
            break
    return None
