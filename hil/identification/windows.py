"""Select the windows of a recording to simulate, and the validation rows within them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.identification.initial_estimate import InitialEstimate
from hil.identification.signals import NormalizedSignals

MAX_STEP_COUNT = 3000  # per simulation; bounds the computation time for any recording
_WINDOW_CYCLE_COUNT = 12  # enough that a window's fitted initial state explains little of it
_MIN_WINDOW_ROW_COUNT = 60
_MIN_SEGMENT_ROW_COUNT = 18
_MIN_SEGMENT_FRACTION = 0.4  # of all rows; with more gaps, it is better to simulate across them
_MAX_RADIANS_PER_ROW = 0.3
_SPEED_DEAD_BAND = 0.02  # of the peak speed
_MIN_PATH_LENGTH_FRACTION = 0.25  # of the longest path in any window
_BLOCK_COUNT, _VALIDATION_BLOCK_INDICES = 9, (2, 5, 8)


class Window(NamedTuple):
    row_indices: NDArray[np.intp]
    validation_mask: NDArray[np.bool_]


def estimate_motion_frequency(estimate: InitialEstimate) -> float:
    """Return the RMS frequency of the position, in radians per sample."""
    motion = estimate.motion
    return max(float(motion.v.std() / (motion.x.std() + 1e-9)), 1 / motion.t[-1])


def select_windows(signals: NormalizedSignals, estimate: InitialEstimate) -> list[Window]:
    """Return windows that contain motion, distributed over the recording.

    Each window is divided into blocks of equal path length, and every third block is held out for validation.
    """
    motion, frequency = estimate.motion, estimate_motion_frequency(estimate)
    speed = np.interp(signals.t, motion.t, np.abs(motion.v))
    # Without a dead band, noise during a long standstill would count as motion.
    speed = np.maximum(speed - _SPEED_DEAD_BAND * speed.max(), 1e-9 * speed.max() + 1e-300)
    first_index, last_index = np.flatnonzero(speed >= _SPEED_DEAD_BAND * speed.max())[[0, -1]]
    margin = max((last_index - first_index) // 2, _MIN_WINDOW_ROW_COUNT // 2)
    row_indices = np.arange(
        max(first_index - margin, signals.padding_row_count), min(last_index + margin, len(speed))
    )

    max_frequency = max(frequency, math.sqrt(estimate.coefficients.stiffness), estimate.coefficients.damping)
    stride = max(
        1, min(math.ceil(len(row_indices) / MAX_STEP_COUNT), int(_MAX_RADIANS_PER_ROW / max_frequency))
    )
    row_indices = row_indices[::stride]
    window_length = min(
        max(round(_WINDOW_CYCLE_COUNT * math.tau / frequency / stride), _MIN_WINDOW_ROW_COUNT), MAX_STEP_COUNT
    )
    segments = [
        segment
        for contiguous_segment in _split_at_gaps(signals, row_indices)
        for segment in np.array_split(contiguous_segment, math.ceil(len(contiguous_segment) / window_length))
    ]
    path_lengths = np.array([speed[segment].sum() for segment in segments])
    candidate_indices = np.flatnonzero(path_lengths >= _MIN_PATH_LENGTH_FRACTION * path_lengths.max())
    max_window_count = max(1, MAX_STEP_COUNT // max(map(len, segments)))
    windows = []
    for segment_index in candidate_indices[:: math.ceil(len(candidate_indices) / max_window_count)]:
        segment = segments[segment_index]
        path_fraction = (speed[segment].cumsum() - speed[segment]) / path_lengths[segment_index]
        validation_mask = np.isin((path_fraction * _BLOCK_COUNT).astype(int), _VALIDATION_BLOCK_INDICES)
        # The final standstill identifies the sticking position, and would pass any validation.
        validation_mask &= path_fraction < 0.999
        validation_mask[len(validation_mask) * 2 // 3 :] |= not validation_mask.any()
        windows.append(Window(segment, validation_mask))
    return windows


def _split_at_gaps(signals: NormalizedSignals, row_indices: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The force within a gap is unknown, so the state after it must be fitted anew."""
    segments = np.split(row_indices, row_indices.searchsorted(signals.gap_indices))
    segments = [segment for segment in segments if len(segment) >= _MIN_SEGMENT_ROW_COUNT]
    return segments if sum(map(len, segments)) >= _MIN_SEGMENT_FRACTION * len(row_indices) else [row_indices]
