"""Make the error that ends a session report what happened to the rig."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import format_exception_only

from hil.errors import HOLDING_NOTICE, BadInput, HilError, HostFailure, Interrupted, LinkFailed, SafetyStop
from hil.protocol.messages import State
from hil.runtime.session import RigSession


@contextmanager
def translate_host_errors(session: RigSession) -> Iterator[None]:
    """On an error, park the rig, correct the exit code, and append `HOLDING_NOTICE` if the drive is on."""
    try:
        yield
    except Exception as original_error:
        if not (session.has_driven or isinstance(original_error, HilError | OSError)):
            raise  # a programming error that did not affect the rig
        error = classify_error(original_error, session)
        # After a timeout or a second Ctrl-C, parking has been tried, and the firmware completes it.
        if isinstance(error, HostFailure) and session.has_driven and not session.connection.status.is_parked:
            try:
                session.park_rig()
            except HilError as parking_error:
                error = combine_errors(error, parking_error)
        if session.connection.status.state == State.HOLDING:
            error.args = (f"{error}\n{HOLDING_NOTICE}",)
        if error is original_error:
            raise
        raise error from original_error


def classify_error(error: BaseException, session: RigSession) -> HilError:
    """Return `error` with a true exit code: `BadInput` and `CheckFailed` only if nothing was driven."""
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("stopped by the user")
    if isinstance(error, SafetyStop | LinkFailed | Interrupted):
        return error
    if not session.has_driven:
        if isinstance(error, HilError):
            return error
        if isinstance(error, OSError):
            return BadInput(describe_error(error))
    return HostFailure(describe_error(error))


def combine_errors(stop_cause: HilError, parking_error: HilError) -> HilError:
    """Return one error for a stop that ended in `parking_error`, whose exit code takes precedence."""
    if isinstance(stop_cause, Interrupted) or str(parking_error) in str(stop_cause):
        return parking_error
    error_class = LinkFailed if isinstance(parking_error, LinkFailed) else SafetyStop
    return error_class(f"{stop_cause}. During the stop: {parking_error}")


def describe_error(error: BaseException) -> str:
    if isinstance(error, HilError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "".join(format_exception_only(error)).strip()
