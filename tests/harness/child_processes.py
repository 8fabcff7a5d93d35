"""Python child processes in their own process group, and checks that their descendants have exited."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import hil

TIMEOUT = 240  # s; large, because a worker imports torch on a possibly loaded machine


@contextmanager
def start_python(*arguments, **popen_options):
    """Start Python with this hil. On exit, kill the process group, which contains all of its descendants."""
    environment = os.environ | {"PYTHONPATH": str(Path(hil.__file__).parents[1])}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, process_group=0, text=True, **popen_options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, timeout=TIMEOUT):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timeout after {timeout} s"
        time.sleep(0.02)
    return value


def has_exited(pid):
    """An orphan remains a zombie in a container without an init process."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
