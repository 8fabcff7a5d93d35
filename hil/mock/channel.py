"""The serial link between host and board, with injected byte loss, corruption and delay."""

import math
from collections import deque
from collections.abc import Mapping

from hil.config.fault_injection import InjectedFault
from hil.config.rig import DEVICE_RATE
from hil.protocol.messages import Command, encode_command

# A bootloader message, idle-line noise and a truncated frame.
BANNER = b"Bootloader 8.0\r\n" + b"\xff" * 8 + encode_command(Command.HELLO)[:5]

_DEFAULT_SIZES = {"lost": 500.0, "corrupt": 500.0, "delayed": 0.05, "pieces": 0.016}
_BITS_PER_BYTE = 10


class SimulatedChannel:
    def __init__(self, baud: int) -> None:
        self._ticks_per_byte = _BITS_PER_BYTE * DEVICE_RATE / baud
        self._fault_sizes: dict[str, float] = {}
        self._is_disconnected = False
        self._byte_counts = {"to host": 0, "to board": 0}  # counted only while `lost` or `corrupt` is active
        self._delay_queue: deque[tuple[int, int]] = deque()  # (arrival tick, byte), towards the host

    @property
    def next_arrival_tick(self) -> float:
        return self._delay_queue[0][0] if self._delay_queue else math.inf

    def apply_faults(self, active_faults: Mapping[str, InjectedFault]) -> None:
        """Replace the channel's faults with `active_faults`, which is keyed by kind."""
        self._is_disconnected = "deaf" in active_faults or "unplug" in active_faults
        self._fault_sizes = {
            kind: fault.get_size(_DEFAULT_SIZES[kind])
            for kind, fault in active_faults.items()
            if kind in _DEFAULT_SIZES
        }

    def transmit_to_board(self, data: bytes) -> bytes:
        """Return the bytes that the board receives when the host sends `data`."""
        return self._inject_byte_errors(data, "to board")

    def transmit_to_host(self, data: bytes, current_tick: int) -> bytes:
        """Accept the `data` that the board sends at `current_tick`; return the bytes that arrive then."""
        data = self._inject_byte_errors(data, "to host")
        if not (self._fault_sizes or self._delay_queue):
            return data
        self._delay_queue.extend(
            (self._compute_arrival_tick(current_tick, index), byte) for index, byte in enumerate(data)
        )
        received_data = bytearray()
        while self.next_arrival_tick <= current_tick:
            received_data.append(self._delay_queue.popleft()[1])
        return bytes(received_data)

    def _compute_arrival_tick(self, send_tick: int, byte_index: int) -> int:
        arrival_tick = send_tick + round(self._fault_sizes.get("delayed", 0.0) * DEVICE_RATE)
        if interval := round(self._fault_sizes.get("pieces", 0.0) * DEVICE_RATE):
            return math.ceil((arrival_tick + byte_index * self._ticks_per_byte) / interval) * interval
        return arrival_tick

    def _inject_byte_errors(self, data: bytes, direction: str) -> bytes:
        """Drop or corrupt every n-th byte, so that the errors are reproducible."""
        if self._is_disconnected:
            return b""
        loss_interval = round(self._fault_sizes.get("lost", 0))
        flip_interval = round(self._fault_sizes.get("corrupt", 0))
        if not (loss_interval or flip_interval):
            return data
        indexed_bytes = enumerate(data, self._byte_counts[direction] + 1)
        self._byte_counts[direction] += len(data)
        return bytes(
            byte ^ (1 << index // flip_interval % 8) if flip_interval and index % flip_interval == 0 else byte
            for index, byte in indexed_bytes
            if not (loss_interval and index % loss_interval == 0)
        )
