"""Output that must survive a closed or broken stdout or stderr, because a rig may have been driven."""

import errno
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import typer

from hil.errors import HOLDING_NOTICE

StreamName = Literal["stdout", "stderr"]

_STDERR_FD = 2


def occupy_standard_descriptors() -> None:
    """Open the null device on closed descriptors 0 to 2. The port or the log would otherwise get one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR_FD:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def write_line(stream_name: StreamName, text: str) -> None:
    """Raise `OSError`, with `stream_name` as its filename, if the stream is closed or the write fails."""
    if (stream := getattr(sys, stream_name)) is None or stream.closed:
        raise OSError(errno.EBADF, "the stream is closed", stream_name)
    try:
        typer.echo(text, err=stream_name == "stderr")
    except OSError as error:
        raise OSError(error.errno, error.strerror, stream_name) from error


def discard_unwritable_output() -> None:
    """Call before exiting: if its own final flush fails, Python replaces the exit code with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream and not stream.closed:
                stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_error(text: str) -> None:
    """Print `text` to stderr or, if that fails, to stdout."""
    try:
        write_line("stderr", text)
    except OSError:
        with suppress(OSError):
            write_line("stdout", text)


def print_rig_result(
    result: Mapping[str, Any], text: str, as_json: bool, state: str, messages: Sequence[str] = ()
) -> str | None:
    """Like `print_result`, but each stream substitutes for the other.

    Args:
        result: Printed with `as_json`. If stderr fails, its lines are added under the key `stderr`.
        text: The summary.
        as_json: Whether stdout receives `result` instead of `text`.
        state: The rig's final state. HOLDING adds the notice that the drive is on.
        messages: Further lines for stderr.

    Returns:
        The description of a stream's failure, or None if all output was written.
    """
    stderr_lines = [*messages, *([HOLDING_NOTICE] if state == "HOLDING" else [])]
    if as_json:
        stderr_lines.insert(0, text)
        if failure := _try_write_lines("stderr", stderr_lines):
            result = {**result, "stderr": [*stderr_lines, f"error: {failure}"]}
        json_text = json.dumps(result, indent=2, allow_nan=False, default=str)
        if stdout_failure := _try_write_lines("stdout", [json_text]):
            _try_write_lines("stderr", [f"error: {stdout_failure}"])
        return failure or stdout_failure
    if failure := _try_write_lines("stdout", [text]):
        _try_write_lines("stderr", [text, f"error: {failure}", *stderr_lines])
    elif failure := _try_write_lines("stderr", stderr_lines):
        _try_write_lines("stdout", [f"error: {failure}", *stderr_lines])
    return failure


def _try_write_lines(stream_name: StreamName, lines: Sequence[str]) -> str | None:
    """Return the description of the failure, if any."""
    try:
        for line in lines:
            write_line(stream_name, line)
    except OSError as error:
        return f"{stream_name} cannot be written: {error.strerror}"
    return None
