"""Message exchange with a board. Every wait has a timeout."""

import time
from collections import deque
from typing import NamedTuple

from hil.errors import LinkFailed
from hil.protocol.frames import FrameReader
from hil.protocol.messages import (
    FORCE_FRAME_BYTES,
    IS_CONFIGURED,
    BoardConstants,
    Command,
    Status,
    decode_message,
    encode_command,
)
from hil.protocol.port import Port

_HANDSHAKE_TIMEOUT = 6.0  # s; a board that resets when its port opens ignores input for up to 3 s
_RESPONSE_TIMEOUT = 4.5  # s; longer than two periods at the lowest loop rate, and longer than a reboot
_RETRY_INTERVAL = 0.25  # s


class PingResponse(NamedTuple):
    round_trip: float  # s
    skipped_status_count: int  # statuses that preceded the acknowledgement


class Connection:
    def __init__(self, port: Port, name: str) -> None:
        """Perform the handshake on `port` and read the first status. `name` identifies the port in errors."""
        self.port, self.port_name = port, name
        self.receive_time = 0.0  # perf_counter() at the end of the latest read
        self.board_rejection_count = 0  # invalid frames that the board dropped
        self._frame_reader = FrameReader()
        self._pending_messages: deque[Status | BoardConstants] = deque()
        self._request_number = 0
        self._latest_status: Status | None = None
        self.constants = self._perform_handshake()
        self._frame_reader.rejected_frame_count = 0  # a boot banner is not a transmission error
        self.read_status()

    @property
    def status(self) -> Status:
        """The most recently received status."""
        assert self._latest_status is not None
        return self._latest_status

    @property
    def host_rejection_count(self) -> int:
        """The number of invalid frames that the host dropped."""
        return self._frame_reader.rejected_frame_count

    def read_status(self) -> Status:
        deadline = self.port.get_time() + _RESPONSE_TIMEOUT
        while not isinstance(message := self._read_message(deadline), Status):
            if message is None:
                raise LinkFailed(
                    f"timeout: no STATUS message from {self.port_name} within {_RESPONSE_TIMEOUT:g} s. "
                    "A powered board performs a controlled stop by itself"
                )
        return message

    def send_command(self, command: Command, body: bytes = b"") -> bytes:
        """Send `command` and its packed arguments `body` once, as a new request. Return the frame."""
        frame = self._encode_request(command, body)
        self.port.write(frame)
        return frame

    def send_ping(self, timeout: float) -> PingResponse | None:
        """Time an exchange as long as that of a tick. Return None if no response arrives in `timeout` s.

        The request is STOP, which a parked board only acknowledges, padded with frame delimiters.
        """
        frame = self._encode_request(Command.STOP).rjust(FORCE_FRAME_BYTES, b"\0")
        start_time, skipped_status_count = self.port.get_time(), 0
        self.port.write(frame)
        while message := self._read_message(start_time + timeout):
            if isinstance(message, Status):
                if message.acknowledged_request == self._request_number:
                    return PingResponse(self.port.get_time() - start_time, skipped_status_count)
                skipped_status_count += 1
        return None

    def send_request(self, command: Command, body: bytes = b"") -> Status:
        """Resend `command` until a status acknowledges it, and return that status, which may reject it."""
        frame = self.send_command(command, body)
        deadline = self.port.get_time() + _RESPONSE_TIMEOUT
        while self.port.get_time() < deadline:
            retry_time = self.port.get_time() + _RETRY_INTERVAL
            while message := self._read_message(retry_time):
                if isinstance(message, Status) and message.acknowledged_request == self._request_number:
                    return message
                if command == Command.STOP:
                    break  # resend STOP every period, before the last force command expires
            self.port.write(frame)
        raise LinkFailed(
            f"timeout: the board on {self.port_name} did not acknowledge {command.name} "
            f"within {_RESPONSE_TIMEOUT:g} s"
        )

    def _encode_request(self, command: Command, body: bytes = b"") -> bytes:
        self._request_number = self._request_number % 255 + 1
        return encode_command(command, self._request_number, body)

    def _perform_handshake(self) -> BoardConstants:
        deadline = self.port.get_time() + _HANDSHAKE_TIMEOUT
        while self.port.get_time() < deadline:
            # A bootloader may receive this frame, so its bytes must not include a writing command.
            self.port.write(encode_command(Command.HELLO))
            retry_time = self.port.get_time() + _RETRY_INTERVAL
            while message := self._read_message(retry_time):
                if isinstance(message, BoardConstants):
                    return message
        hint = (
            "Only invalid frames were received: check rig.baud"
            if self._frame_reader.rejected_frame_count
            else "Check the board's power"
        )
        raise LinkFailed(
            f"timeout: no handshake response on {self.port_name} within {_HANDSHAKE_TIMEOUT:g} s. "
            f"{hint}, and that `hil flash` has installed the firmware"
        )

    def _read_message(self, deadline: float) -> Status | BoardConstants | None:
        """Return the next message, or None if the port's clock reaches `deadline` first."""
        while not self._pending_messages:
            if self.port.get_time() >= deadline:
                return None
            received_bytes = self.port.read()
            self.receive_time = time.perf_counter()
            payloads = self._frame_reader.feed_bytes(received_bytes)
            self._pending_messages.extend(filter(None, map(decode_message, payloads)))
        message = self._pending_messages.popleft()
        if isinstance(message, Status):
            previous_status = self._latest_status
            # A reboot clears both IS_CONFIGURED and the board's counter.
            if previous_status and message.flags & previous_status.flags & IS_CONFIGURED:
                self.board_rejection_count += (
                    message.rejected_frame_count - previous_status.rejected_frame_count
                ) % 256
            self._latest_status = message
        return message
