"""The mock rig as an in-process port, in virtual or in real time."""

import time

from hil.config.rig import DEVICE_RATE
from hil.errors import LinkFailed
from hil.mock.rig import MockRig
from hil.protocol.port import READ_TIMEOUT

_READ_TIMEOUT_TICKS = round(READ_TIMEOUT * DEVICE_RATE)
_STALL_THRESHOLD = 0.02  # s


class VirtualPort:
    """Time advances only while the host reads or sleeps, so the host is never late."""

    def __init__(self, rig: MockRig) -> None:
        self.rig = rig
        self._output_buffer = b""

    def read(self) -> bytes:
        self._require_connection()
        output, self._output_buffer = self._output_buffer, b""
        return output or self.rig.advance_ticks(min(self.rig.get_ticks_until_output(), _READ_TIMEOUT_TICKS))

    def sleep(self, duration: float) -> None:
        self._output_buffer += self.rig.advance_ticks(round(duration * DEVICE_RATE))

    def write(self, data: bytes) -> None:
        self._require_connection()
        self.rig.receive_bytes(data)

    def get_time(self) -> float:
        return self.rig.tick_count / DEVICE_RATE

    def close(self) -> None:
        self.rig.board.close()

    def _require_connection(self) -> None:
        if not self.rig.is_connected:
            raise LinkFailed(
                "lost the connection to the mock, which was unplugged. "
                "A board with its own power supply performs a controlled stop by itself"
            )


class RealTimePort(VirtualPort):
    """The rig advances to the wall-clock time whenever the host reads or writes."""

    def __init__(self, rig: MockRig) -> None:
        super().__init__(rig)
        self._start_time = time.monotonic() - super().get_time()

    def get_time_until_output(self) -> float:
        """Return the seconds until `read_available_bytes` must be called."""
        return 0.0 if self._output_buffer else max(-self._compute_lag(), 0.0)

    def compensate_stall(self) -> None:
        """Exclude the time that this process was descheduled from the rig's clock: a board never stalls."""
        if (lag := self._compute_lag()) > _STALL_THRESHOLD:
            self._start_time += lag

    def read_available_bytes(self) -> bytes:
        """Like `read`, but without blocking or checking the connection."""
        self._synchronize_rig()
        output, self._output_buffer = self._output_buffer, b""
        return output

    def deliver_bytes(self, data: bytes) -> None:
        """Like `write`, but without checking the connection."""
        self._synchronize_rig()
        self.rig.receive_bytes(data)

    def read(self) -> bytes:
        self._require_connection()
        time.sleep(self.get_time_until_output())
        return self.read_available_bytes()

    def write(self, data: bytes) -> None:
        self._require_connection()
        self.deliver_bytes(data)

    def sleep(self, duration: float) -> None:
        time.sleep(duration)

    def get_time(self) -> float:
        return time.monotonic() - self._start_time

    def _compute_lag(self) -> float:
        """Return the seconds since the next output was due; negative if it is in the future."""
        output_tick = self.rig.tick_count + min(self.rig.get_ticks_until_output(), _READ_TIMEOUT_TICKS)
        return self.get_time() - output_tick / DEVICE_RATE

    def _synchronize_rig(self) -> None:
        self._output_buffer += self.rig.advance_ticks(
            int(self.get_time() * DEVICE_RATE) - self.rig.tick_count
        )
