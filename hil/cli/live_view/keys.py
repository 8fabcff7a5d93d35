"""Non-blocking, unbuffered keyboard input from a terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# Returns the keys pressed since its previous call, with the up arrow as "+" and the down arrow as "-".
KeyReader = Callable[[], str]


def read_empty_input() -> str:
    """The `KeyReader` for a process without keyboard access."""
    return ""


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def open_key_reader() -> Iterator[KeyReader]:
        yield _read_keys

    def _read_keys() -> str:
        keys = ""
        while msvcrt.kbhit():
            keys += msvcrt.getwch()
        return keys.replace("\xe0H", "+").replace("\xe0P", "-")

else:
    import select
    import termios
    import tty

    _STDIN_FD = 0

    @contextmanager
    def open_key_reader() -> Iterator[KeyReader]:
        """Put the terminal in cbreak mode, and restore its attributes on exit."""
        if not _is_foreground_process():
            yield read_empty_input
            return
        original_attributes = termios.tcgetattr(_STDIN_FD)
        tty.setcbreak(_STDIN_FD, termios.TCSANOW)
        try:
            yield _read_keys
        finally:
            with suppress(termios.error):
                termios.tcsetattr(_STDIN_FD, termios.TCSANOW, original_attributes)

    def _read_keys() -> str:
        with suppress(OSError):
            if _is_foreground_process() and select.select([_STDIN_FD], [], [], 0)[0]:
                keys = os.read(_STDIN_FD, 64).decode(errors="ignore")
                return keys.replace("\x1b[A", "+").replace("\x1b[B", "-")
        return ""

    def _is_foreground_process() -> bool:
        """A background job that accesses the terminal is suspended, including its control loop."""
        try:
            return os.tcgetpgrp(_STDIN_FD) == os.getpgrp()
        except OSError:
            return False
