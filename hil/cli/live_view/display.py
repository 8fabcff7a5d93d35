"""The live view's thread. A paused terminal blocks only this thread, never the control loop."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.live import Live

from hil.cli.live_view.keys import KeyReader, open_key_reader, read_empty_input
from hil.cli.live_view.panel import format_status_line, render_panel
from hil.config import Config
from hil.numeric import clamp
from hil.protocol.messages import State
from hil.runtime.run_state import SharedRunState
from hil.safety.bounds import compute_holdable_range

_FRAME_INTERVAL = 0.35  # s
_STATUS_LINE_INTERVAL = 5.0  # s
_JOIN_TIMEOUT = 1.0  # s
_REFERENCE_STEPS_PER_TRAVEL = 60


@contextmanager
def show_live_view(run_state: SharedRunState, config: Config, title: str) -> Iterator[None]:
    """Show `run_state` on stderr: on a terminal as an interactive panel with `title`, otherwise as lines."""
    if sys.stderr is None or sys.stderr.closed:
        run_state.view_failure = "stderr cannot be written: the stream is closed"
        yield
        return
    close_event = threading.Event()

    def iterate_updates() -> Iterator[None]:
        while not close_event.is_set():
            run_state.update_event.wait()
            run_state.update_event.clear()
            yield

    def run_view(read_keys: KeyReader) -> None:
        try:
            if sys.stderr.isatty():
                _run_panel_loop(run_state, config, title, iterate_updates(), read_keys)
            else:
                _print_status_lines(run_state, iterate_updates())
        except OSError as error:
            run_state.view_failure = f"stderr cannot be written: {error.strerror}"
        except (Exception, SystemExit) as error:  # rich raises SystemExit for a broken pipe
            run_state.view_failure = f"the live view failed: {error!r}"

    with open_key_reader() if sys.stderr.isatty() else nullcontext(read_empty_input) as read_keys:
        thread = threading.Thread(target=run_view, args=(read_keys,), name="live-view", daemon=True)
        thread.start()
        try:
            yield
        finally:
            close_event.set()
            run_state.update_event.set()
            thread.join(_JOIN_TIMEOUT)


def _handle_keys(
    run_state: SharedRunState, config: Config, keys: str, holdable_range: tuple[float, float]
) -> None:
    if "q" in keys.lower() or " " in keys:
        run_state.request_stop()
    step_count = keys.count("+") + keys.count("=") - keys.count("-")
    if step_count and run_state.recent_rows:
        r = run_state.recent_rows[-1].observation.r
        requested_r = r + step_count * config.limits.travel / _REFERENCE_STEPS_PER_TRAVEL
        run_state.reference_offset += clamp(requested_r, *holdable_range) - r


def _run_panel_loop(
    run_state: SharedRunState, config: Config, title: str, updates: Iterator[None], read_keys: KeyReader
) -> None:
    console, holdable_range = Console(stderr=True), compute_holdable_range(config)
    render_time, rendered_state = 0.0, None
    with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as display:
        for _ in updates:
            _handle_keys(run_state, config, read_keys(), holdable_range)
            status = run_state.status
            if status and (
                time.monotonic() - render_time > _FRAME_INTERVAL or status.state != rendered_state
            ):
                render_time, rendered_state = time.monotonic(), status.state
                display.update(render_panel(run_state, status, config, title, console.width), refresh=True)


def _print_status_lines(run_state: SharedRunState, updates: Iterator[None]) -> None:
    print_time = 0.0
    printed_state: State | None = None
    for _ in updates:
        status = run_state.status
        if status and (
            time.monotonic() - print_time > _STATUS_LINE_INTERVAL or status.state != printed_state
        ):
            print_time, printed_state = time.monotonic(), status.state
            print(format_status_line(run_state, status), file=sys.stderr, flush=True)
