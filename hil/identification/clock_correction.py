"""Decide whether to convert a run's times from the board's clock to the host's.

A clock that is fast by 0.5 %, as a ceramic resonator can be, makes the mass appear 1 % larger.
"""

from hil.errors import BadInput
from hil.storage.run_format import RECORD_FILE
from hil.storage.run_reader import StoredRun

_MAX_UNCERTAINTY = 0.001
# At twice the uncertainty, the corrected clock is no worse than the uncorrected one.
_MIN_ERROR_TO_UNCERTAINTY_RATIO = 2.0
# A UART would not work with a larger error, so it is that of an emulator that does not run in real time.
_MAX_CLOCK_ERROR = 0.05


def get_clock_correction(run: StoredRun) -> float | None:
    """Return the board's seconds per host second, or None unless that is precise and significant."""
    if (clock := run.record.get("board_clock")) is None:
        return None
    try:
        rate_ratio, uncertainty = float(clock["rate_ratio"]), float(clock["uncertainty"])
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"board_clock in {run.directory / RECORD_FILE} is corrupt") from error
    is_significant = _MIN_ERROR_TO_UNCERTAINTY_RATIO * uncertainty < abs(rate_ratio - 1) <= _MAX_CLOCK_ERROR
    return rate_ratio if uncertainty <= _MAX_UNCERTAINTY and is_significant else None
