"""Limit the tick latency that other threads, other processes and garbage collection cause."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_GIL_SWITCH_INTERVAL = 0.0002  # s for which another thread can block the control loop
_FIFO_PRIORITY = 10  # below the kernel's interrupt threads, which deliver the samples


@contextmanager
def enable_realtime_scheduling() -> Iterator[bool]:
    """Yield whether the operating system granted this thread real-time priority."""
    with ExitStack() as exit_stack:
        exit_stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
        exit_stack.callback(gc.unfreeze)
        gc.freeze()  # collections during the run then skip the objects allocated at start-up
        yield _request_fifo_priority(exit_stack)


def _request_fifo_priority(exit_stack: ExitStack) -> bool:
    if sys.platform != "linux":
        return False
    previous_policy, previous_parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_FIFO_PRIORITY))
    except OSError:
        return False
    exit_stack.callback(os.sched_setscheduler, 0, previous_policy, previous_parameters)
    return True
