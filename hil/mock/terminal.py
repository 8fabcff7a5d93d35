"""Serve the mock rig on a pseudo-terminal, to any number of consecutive clients."""

import fcntl
import os
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from hil.config import Config
from hil.errors import BadInput
from hil.mock.ports import RealTimePort
from hil.mock.rig import MockRig
from hil.storage.files import OptionalPath, require_new_file

_READ_SIZE = 4096  # bytes


def run_mock_server(
    config: Config,
    link_path: Path,
    truth_path: OptionalPath,
    on_ready: Callable[[], None],
    is_stop_requested: Callable[[], bool],
) -> None:
    """Validate the paths, create the mock rig and serve it.

    Args:
        config: The rig to simulate.
        link_path: The symbolic link to create for the pseudo-terminal.
        truth_path: A new or empty file, or a pipe, for the true trajectory. None writes none.
        on_ready: Called each time that the link has been created.
        is_stop_requested: Polled; the server returns when it is true.
    """
    _prepare_link_path(link_path)
    if truth_path:
        require_new_file(truth_path, allow_empty=True)
    with Path(truth_path).open("w", encoding="ascii") if truth_path else nullcontext() as truth_file:
        rig = MockRig(config, truth_file=truth_file)
        with closing(rig.board):
            serve_rig(rig, link_path, on_ready, is_stop_requested)


def serve_rig(
    rig: MockRig, link_path: Path, on_ready: Callable[[], None], is_stop_requested: Callable[[], bool]
) -> None:
    """Run `rig` in real time, with parameters as for `run_mock_server`. `unplug` removes the link."""
    port = RealTimePort(rig)
    while not is_stop_requested():
        with _open_pseudo_terminal(link_path) as (master_fd, slave_fd):
            on_ready()
            has_client = False
            while rig.is_connected and not is_stop_requested():
                readable_fds = select.select([master_fd], [], [], port.get_time_until_output())[0]
                port.compensate_stall()
                if has_client or readable_fds:
                    has_client = _poll_client(slave_fd, had_client=has_client)
                if readable_fds:
                    port.deliver_bytes(os.read(master_fd, _READ_SIZE))
                if output := port.read_available_bytes():
                    with suppress(BlockingIOError):  # like a UART, transmit even if no client reads
                        os.write(master_fd, output)
        while not (rig.is_connected or is_stop_requested()):
            time.sleep(port.get_time_until_output())
            port.read_available_bytes()


def _poll_client(slave_fd: int, *, had_client: bool) -> bool:
    """Return whether a client holds the port's lock, and end the exclusive mode of one that has exited.

    A real port leaves that mode on its last close. A pseudo-terminal would keep it after a killed client.
    """
    try:
        fcntl.flock(slave_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    if had_client:
        fcntl.ioctl(slave_fd, termios.TIOCNXCL)
    fcntl.flock(slave_fd, fcntl.LOCK_UN)
    return False


def _prepare_link_path(link_path: Path) -> None:
    """Remove the dangling link of a killed mock, and reject any other existing path."""
    if link_path.exists():
        raise BadInput(f"--link {link_path} exists already; check whether another mock is using it")
    if not link_path.parent.is_dir():
        raise BadInput(f"--link {link_path}: the directory {link_path.parent} does not exist")
    link_path.unlink(missing_ok=True)


@contextmanager
def _open_pseudo_terminal(link_path: Path) -> Iterator[tuple[int, int]]:
    # The slave side stays open here too, so that the terminal persists when a client closes it.
    master_fd, slave_fd = os.openpty()
    try:
        tty.setraw(slave_fd)
        os.set_blocking(master_fd, False)
        link_path.symlink_to(os.ttyname(slave_fd))
        try:
            yield master_fd, slave_fd
        finally:
            link_path.unlink(missing_ok=True)
    finally:
        os.close(master_fd)
        os.close(slave_fd)
