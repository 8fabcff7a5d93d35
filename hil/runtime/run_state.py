"""State shared by the control loop and the UI thread. The loop never waits for the UI."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from hil.protocol.messages import Status
from hil.storage.run_format import LogRow

_MAX_RECENT_ROW_COUNT = 2000
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class SharedRunState:
    def __init__(self) -> None:
        # Written by the control loop.
        self.status: Status | None = None
        self.recent_rows: deque[LogRow] = deque(maxlen=_MAX_RECENT_ROW_COUNT)
        self.late_tick_count = 0
        self.wait_message = ""
        # Set just after a command is sent, so that the UI renders while the loop is idle.
        self.update_event = threading.Event()

        # Written by the UI thread and the signal handlers.
        self.stop_request_count = 0
        self.reference_offset = 0.0  # m
        self.view_failure = ""  # why the live view ended; the user can then neither see nor stop the run

    def publish_status(self, status: Status, row: LogRow | None = None) -> None:
        """Notify the UI of `status` and, for a control tick, its log `row`."""
        self.status = status
        if row:
            self.recent_rows.append(row)
        self.update_event.set()

    def request_stop(self, *_: object) -> None:
        """Also serves as a signal handler, whose arguments it ignores."""
        self.stop_request_count += 1


@contextmanager
def handle_stop_signals(run_state: SharedRunState) -> Iterator[None]:
    """Convert SIGINT, SIGTERM and SIGHUP into stop requests, so that none can interrupt a tick."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # An ignored signal stays ignored, as under nohup. SIGINT is exempt: every background job ignores it.
    previous_handlers = {
        signal_number: signal.signal(signal_number, run_state.request_stop)
        for signal_number in _STOP_SIGNALS
        if signal_number == signal.SIGINT or signal.getsignal(signal_number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
