"""Errors with a known cause, each with its command-line exit code."""

HOLDING_NOTICE = (
    "HOLDING: the drive is still ON, because a load would pull the mass out of the travel. "
    "Remove the load, then run `hil reset` to release the mass."
)


class HilError(Exception):
    exit_code = 1


class CheckFailed(HilError):
    """A check did not pass."""

    exit_code = 1


class BadInput(HilError):
    """The input was rejected before any motion."""

    exit_code = 2


class SafetyStop(HilError):
    """The board stopped the rig, or has a latched fault."""

    exit_code = 3


class HostFailure(SafetyStop):
    """The host stopped the rig because of its own error, such as a full disk or a controller's exception."""


class LinkFailed(HilError):
    """The connection could not be established, or was lost."""

    exit_code = 4


class Interrupted(HilError):
    """The user interrupted the command."""

    exit_code = 130
