"""Durations in the firmware's 16-bit tick counts."""

from hil.config.rig import DEVICE_RATE

MAX_TIMEOUT = 30.0  # s


def convert_to_ticks(seconds: float) -> int:
    return round(min(seconds, MAX_TIMEOUT) * DEVICE_RATE)
