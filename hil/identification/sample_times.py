"""Recover the instants of sampling from time stamps that are rounded, late, restarted or incomplete."""

import numpy as np
from scipy.ndimage import median_filter

from hil.analysis.response import FloatArray

_MIN_PAUSE_INTERVALS, _MIN_PAUSE_FRACTION = 20, 0.3  # of a typical interval, and of the recorded time
_MAX_GRID_ERROR = 0.25  # periods
_JITTER_WINDOW = 51  # rows
_MAX_JITTER_CORRELATION = -0.2  # between successive intervals: -0.5 about a clock, at least 0 without one
_MIN_DUPLICATE_FRACTION = 0.02
_ROUGHNESS_MARGIN = 0.8
_MIN_REGULAR_FRACTION = 0.5


def find_longest_segment(stamps: FloatArray) -> slice:
    """Return the most rows between restarts of the clock and pauses of the recording."""
    intervals = np.diff(stamps)
    forward_intervals = intervals[intervals > 0]
    if not len(forward_intervals):
        return slice(0, len(stamps))
    typical_interval = np.quantile(forward_intervals, 0.9)
    is_pause = intervals > _MIN_PAUSE_INTERVALS * typical_interval
    is_pause &= intervals > _MIN_PAUSE_FRACTION * intervals[(intervals > 0) & ~is_pause].sum()
    edges = np.concatenate([[0], np.flatnonzero((intervals < 0) | is_pause) + 1, [len(stamps)]])
    segment_index = np.diff(edges).argmax()
    return slice(int(edges[segment_index]), int(edges[segment_index + 1]))


def estimate_sample_times(stamps: FloatArray, x: FloatArray) -> FloatArray:
    """Return increasing times for the positions `x`, from their non-decreasing `stamps`."""
    intervals = np.diff(stamps)
    has_duplicates = np.mean(intervals == 0) > _MIN_DUPLICATE_FRACTION
    if intervals.all() and (grid_times := _snap_to_grid(stamps)) is not None:
        return grid_times
    stamped_times = _spread_duplicates(stamps)
    deviations = np.minimum(intervals, 3 * np.quantile(intervals, 0.9))  # a gap would dominate
    deviations -= deviations.mean()
    has_jitter = deviations[1:] @ deviations[:-1] < _MAX_JITTER_CORRELATION * (deviations @ deviations)
    if not (has_duplicates or has_jitter):
        return stamped_times
    # Either the stamps jitter, having been rounded or taken on reception, or the sampling itself does.
    # The motion is smoother on the true times.
    clock_times = _remove_jitter(stamps)
    if np.diff(clock_times).min() <= 0:
        return stamped_times
    is_smoother = _compute_roughness(stamped_times, x) < _ROUGHNESS_MARGIN * _compute_roughness(
        clock_times, x
    )
    return stamped_times if is_smoother else clock_times


def count_missing_rows(t: FloatArray) -> FloatArray:
    """Return the number of rows that are missing after each row. Without a regular period, none is."""
    ratios = np.diff(t) / np.median(np.diff(t))
    is_regular = np.mean(np.abs(ratios - 1) < 0.05) >= _MIN_REGULAR_FRACTION
    missing_counts: FloatArray = (ratios.round() - 1).clip(0) * is_regular
    return missing_counts


def _snap_to_grid(stamps: FloatArray) -> FloatArray | None:
    """Return the times of a uniform clock, some of whose samples may be missing, if one fits `stamps`."""
    intervals = np.diff(stamps)
    short_interval = np.quantile(intervals, 0.2)
    period = intervals[intervals < 1.5 * short_interval].mean()
    sample_indices = np.append(0, (intervals / period).round().clip(1).cumsum())
    period, start_time = np.polyfit(sample_indices, stamps, 1)
    times: FloatArray = start_time + period * sample_indices
    # Rounding to k decimals is exact to half of the last digit. Any other error may be true jitter.
    errors = np.abs(stamps - times)
    resolution = np.diff(np.unique(intervals.round(9))).min(initial=period)
    return times if errors.max() < min(_MAX_GRID_ERROR * period, resolution) else None


def _spread_duplicates(stamps: FloatArray) -> FloatArray:
    """Distribute the rows that share a stamp evenly about it."""
    unique_stamps, first_indices, row_counts = np.unique(stamps, return_index=True, return_counts=True)
    centers, period = first_indices + (row_counts - 1) / 2, np.ptp(stamps) / len(stamps)
    outer_times = stamps[0] - period * (centers[0] + 1), stamps[-1] + period * (len(stamps) - centers[-1])
    times: FloatArray = np.interp(
        np.arange(len(stamps)),
        np.r_[-1, centers, len(stamps)],
        np.r_[outer_times[0], unique_stamps, outer_times[1]],
    )
    return times


def _remove_jitter(stamps: FloatArray) -> FloatArray:
    """Return the times of a uniform clock. Where the stamps depart from it for good, rows were lost."""
    row_indices, window = np.arange(len(stamps)), min(_JITTER_WINDOW, len(stamps) // 4 * 2 + 1)
    period, start_time = np.polyfit(row_indices, stamps, 1)
    times: FloatArray = start_time + period * row_indices
    slow_deviations = median_filter(stamps - times, window, mode="mirror")
    jitter_std = np.std(stamps - times - slow_deviations)
    if np.ptp(slow_deviations) < max(0.6 * period, 1.5 * jitter_std):
        return times
    times = np.median(stamps[window:] - stamps[:-window]) / window * row_indices
    filtered_times: FloatArray = times + median_filter(stamps - times, window, mode="mirror")
    return filtered_times


def _compute_roughness(t: FloatArray, x: FloatArray) -> float:
    """Return the RMS fourth divided difference, scaled so that noise contributes equally at any spacing."""
    times, positions = (np.lib.stride_tricks.sliding_window_view(samples[:100_000], 5) for samples in (t, x))
    weights = 1 / (times[:, :, None] - times[:, None, :] + np.eye(5)).prod(
        axis=2
    )  # of the divided difference
    errors = (weights * positions).sum(axis=1) / np.linalg.norm(weights, axis=1)
    return float(np.sqrt(np.mean(errors**2)))
