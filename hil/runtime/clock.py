"""Measure the rate of the board's clock against the host's, from the times at which samples arrive."""

from array import array

import numpy as np

from hil.storage.run_format import BoardClock

_MIN_SAMPLE_INTERVAL = 0.09  # s; limits the memory of a long run at a high loop rate
_SEGMENT_COUNT = 8
_MIN_SAMPLE_COUNT = 2 * _SEGMENT_COUNT
_FIT_ITERATION_COUNT = 3
# A USB adapter's latency timer can beat with the period so slowly that its delay is indistinguishable from
# a rate error.
_ADAPTER_LATENCY = 0.016  # s
# Errors that stay within a band of width w change the least-squares slope over a span T by up to 1.5 w / T.
_SLOPE_ERROR_FACTOR = 1.5
_RESIDUAL_FACTOR = 2.0  # the line absorbs part of a lasting change of delay, which the residuals then lack


class ClockEstimator:
    def __init__(self) -> None:
        self._board_times, self._host_times = array("d"), array("d")
        self._next_board_time = 0.0

    def add_sample(self, board_time: float, host_time: float) -> None:
        """Add a sample that was taken at `board_time` and handled at `host_time`, both in s."""
        if board_time >= self._next_board_time:
            self._next_board_time = board_time + _MIN_SAMPLE_INTERVAL
            self._board_times.append(board_time)
            self._host_times.append(host_time)

    def estimate_clock(self) -> BoardClock | None:
        """Fit a line to the least delayed sample of each segment, because jitter only adds delay."""
        if len(self._board_times) < _MIN_SAMPLE_COUNT:
            return None
        board_times, host_times = np.array(self._board_times), np.array(self._host_times)
        segments = np.array_split(np.arange(len(board_times)), _SEGMENT_COUNT)
        delays = host_times - host_times[0] - board_times
        slope = 1.0  # host seconds per board second
        for _ in range(_FIT_ITERATION_COUNT):  # which sample is the least delayed depends on the slope
            indices = [segment[delays[segment].argmin()] for segment in segments]
            slope_correction = float(np.polyfit(board_times[indices], delays[indices], 1)[0])
            slope += slope_correction
            delays -= slope_correction * board_times
        delay_range = _ADAPTER_LATENCY + _RESIDUAL_FACTOR * np.ptp(delays[indices])
        uncertainty = _SLOPE_ERROR_FACTOR * delay_range / np.ptp(board_times[indices])
        return {"rate_ratio": 1 / slope, "uncertainty": float(uncertainty)} if slope > 0 else None
