"""The reference position as a function of time."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

# Tick times have rounding errors. Without a tolerance, a step at 0.3 s could be one tick late.
_TIME_TOLERANCE = 1e-9


class Reference(NamedTuple):
    """A piecewise-linear signal, constant beyond its end points, plus a sine. A repeated time is a step."""

    times: Sequence[float]
    values: Sequence[float]
    amplitude: float = 0.0
    frequency: float = 0.0  # Hz


def evaluate_reference(reference: Reference, t: float) -> tuple[float, float]:
    """Return the position and its slope at time `t`."""
    times, values, amplitude, frequency = reference
    index = bisect_right(times, t + _TIME_TOLERANCE)
    if 0 < index < len(times):
        slope = (values[index] - values[index - 1]) / (times[index] - times[index - 1])
        position = values[index - 1] + slope * (t - times[index - 1])
    else:
        position, slope = values[max(index - 1, 0)], 0.0
    omega = 2 * math.pi * frequency
    return position + amplitude * math.sin(omega * t), slope + amplitude * omega * math.cos(omega * t)


def compute_reference_range(reference: Reference) -> tuple[float, float]:
    """Return bounds on the minimum and maximum position."""
    amplitude = abs(reference.amplitude)
    return min(reference.values) - amplitude, max(reference.values) + amplitude
