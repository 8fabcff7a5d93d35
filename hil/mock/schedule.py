"""The start and end of each injected fault, in firmware ticks."""

import math

from hil.config.fault_injection import InjectedFault
from hil.config.rig import DEVICE_RATE


class FaultSchedule:
    def __init__(self) -> None:
        self.next_change_tick = math.inf
        self._anchor_ticks: dict[str, int] = {}
        self._pending_faults: list[InjectedFault] = []
        self._active_entries: list[tuple[float, InjectedFault]] = []  # (end tick, fault)

    @property
    def active_faults(self) -> dict[str, InjectedFault]:
        """The active faults by kind."""
        return {fault.kind: fault for _, fault in self._active_entries}

    def add_fault(self, fault: InjectedFault) -> None:
        self._pending_faults.append(fault)
        self._update_next_change_tick()

    def record_anchor(self, anchor: str, current_tick: int) -> None:
        """Record the first occurrence of the event `anchor`, and ignore later ones."""
        if anchor not in self._anchor_ticks:
            self._anchor_ticks[anchor] = current_tick
            self._update_next_change_tick()

    def is_waiting_for_anchor(self, anchor: str) -> bool:
        return anchor not in self._anchor_ticks and any(
            fault.anchor == anchor for fault in self._pending_faults
        )

    def advance_to_tick(self, current_tick: int) -> list[InjectedFault]:
        """Start and end the faults that are due, and return those that start."""
        due_faults = [
            fault for fault in self._pending_faults if self._compute_start_tick(fault) <= current_tick
        ]
        self._pending_faults = [fault for fault in self._pending_faults if fault not in due_faults]
        self._active_entries += [
            (current_tick + round(fault.duration * DEVICE_RATE, 0), fault) for fault in due_faults
        ]
        self._active_entries = [
            (end_tick, fault) for end_tick, fault in self._active_entries if end_tick > current_tick
        ]
        self._update_next_change_tick()
        return due_faults

    def _compute_start_tick(self, fault: InjectedFault) -> float:
        return self._anchor_ticks.get(fault.anchor, math.inf) + round(fault.delay * DEVICE_RATE)

    def _update_next_change_tick(self) -> None:
        start_ticks = map(self._compute_start_tick, self._pending_faults)
        end_ticks = (end_tick for end_tick, _ in self._active_entries)
        self.next_change_tick = min([math.inf, *start_ticks, *end_ticks])
