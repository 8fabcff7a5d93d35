"""Decide from its values whether a column behaves as the force that drives the motion."""

import numpy as np

from hil.analysis.response import FloatArray
from hil.identification.initial_estimate import (
    EDGE_BLOCK_COUNT,
    SmoothedMotion,
    compute_initial_estimates,
    smooth_force,
)
from hil.identification.recording import Recording, trim_to_free_decay
from hil.identification.signals import NormalizedSignals

_MIN_INDEPENDENT_FRACTION = 0.03  # of the column's variance
_MAX_UNEXPLAINED_RATIO = 0.6  # of the acceleration's variance, with the column over without it
_MIN_RISING_FRACTION = 0.95
_MIN_SPRING_CORRELATION = 0.95
_MIN_UNDAMPED_CORRELATION = 0.9995
_MIN_SUSTAINED_RATIO = 0.95
_DEPENDENCE_REASON = "it follows the motion, like a second position, a velocity or an acceleration"
_MAX_DECAY_COST = 0.03
_MAX_SHIFT_BLOCKS = 8


def find_force_rejection_reason(recording: Recording) -> str | None:
    """Return why `recording.u`, which must vary, does not behave as a force; or None if it does."""
    assert recording.u is not None
    steps = np.diff(recording.u)
    if is_counter(recording.u):
        return "it increases like a time or a counter"
    signals = NormalizedSignals(recording)
    estimate = compute_initial_estimates(signals)[0]
    # No measurement of a motion stays constant and then jumps by a large part of its range.
    is_stepped = np.mean(steps == 0) > 0.5 and np.abs(steps[steps != 0]).mean() > 0.5 * recording.u.std()
    if not is_stepped and _compute_independent_fraction(signals, estimate.motion) < _MIN_INDEPENDENT_FRACTION:
        return _DEPENDENCE_REASON
    if estimate.cost > _MAX_UNEXPLAINED_RATIO * _compute_unforced_cost(recording):
        return "it does not explain the acceleration"
    return None


def is_counter(values: FloatArray) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool(np.sum(steps > 0) > max(_MIN_RISING_FRACTION * np.count_nonzero(steps), len(steps) / 10))


def is_spring_force(recording: Recording) -> bool:
    """Return whether `recording.u` is what a force sensor at the spring's fixed end reads in a free decay."""
    assert recording.u is not None
    u = np.interp(recording.t, recording.get_force_times(), recording.u)
    # A sinusoidal drive below the resonance is nearly proportional to the position too, but does not decay.
    min_correlation = _MIN_UNDAMPED_CORRELATION if is_sustained(u) else _MIN_SPRING_CORRELATION
    if not u.std() or abs(np.corrcoef(u, recording.x)[0, 1]) < min_correlation:
        return False
    return _compute_unforced_cost(trim_to_free_decay(recording)) < _MAX_DECAY_COST


def is_sustained(samples: FloatArray) -> bool:
    """Return whether the amplitude of an oscillation is nearly as large at the end as before."""
    _, middle_samples, last_samples = np.array_split(samples, 3)
    return bool(np.ptp(last_samples) > _MIN_SUSTAINED_RATIO * np.ptp(middle_samples) > 0)


def could_drive_motion(recording: Recording) -> bool:
    """Return whether a column of unknown meaning, `recording.u`, rules out a free decay."""
    reason = find_force_rejection_reason(recording)
    # In a steady sine, the force follows the motion exactly.
    return reason is None or (reason == _DEPENDENCE_REASON and is_sustained(recording.x))


def _compute_unforced_cost(recording: Recording) -> float:
    return compute_initial_estimates(NormalizedSignals(recording._replace(u=None)))[0].cost


def _compute_independent_fraction(signals: NormalizedSignals, motion: SmoothedMotion) -> float:
    """Return the least fraction of the variance of the force that x and v, or a alone, leave unexplained."""
    force = smooth_force(signals, motion)
    max_shift = min(_MAX_SHIFT_BLOCKS, len(force) // 8)
    margin = max_shift + EDGE_BLOCK_COUNT
    shifted_forces = np.column_stack(
        [np.roll(force, shift)[margin:-margin] for shift in range(-max_shift, max_shift + 1)]
    )
    fractions = []
    for terms in ((motion.x, motion.v), (motion.a,)):
        regressors = np.column_stack([*terms, np.ones_like(force)])[margin:-margin]
        residuals = shifted_forces - regressors @ np.linalg.lstsq(regressors, shifted_forces)[0]
        fractions.append((residuals.var(axis=0) / (shifted_forces.var(axis=0) + 1e-300)).min())
    return float(min(fractions))
