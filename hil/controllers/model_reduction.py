"""Balanced truncation of a discrete-time linear system that may have integrators or be unstable."""

import numpy as np

from hil.control.linear import Matrix

_HORIZON_DOUBLING_COUNT = 14  # a finite horizon, here 16,384 ticks, keeps an integrator's Gramians finite
_MAX_GROWTH = 1e4  # an unstable mode ends the horizon here, before rounding errors hide the other modes
_MIN_HANKEL_SINGULAR_VALUE = 1e-7
_NEGLIGIBLE_MAGNITUDE = 1e-13


def compute_balanced_projection(a: Matrix, b: Matrix, c: Matrix) -> tuple[Matrix, Matrix]:
    """Return `left` and `right` such that (left a right, left b, c right) responds like (a, b, c).

    It lacks the modes that the input does not excite or the output does not show. Scale `b` and `c` so that
    a gain of 1 is typical, because the threshold is absolute.
    """
    # The Gramians are factor' factor. Each iteration doubles their horizon, and `power` is a ** horizon.
    input_factor, output_factor, power = b.T, c, a
    for _ in range(_HORIZON_DOUBLING_COUNT):
        later_outputs = output_factor @ power
        if np.abs(later_outputs).max() < _NEGLIGIBLE_MAGNITUDE:
            break
        input_factor = _compress_rows(np.vstack([input_factor, input_factor @ power.T]))
        output_factor = _compress_rows(np.vstack([output_factor, later_outputs]))
        power = power @ power
        if abs(np.trace(power)) > _MAX_GROWTH:
            break
        power[np.abs(power) < _NEGLIGIBLE_MAGNITUDE**2] = 0.0  # arithmetic on denormal numbers is slow
    u, singular_values, vt = np.linalg.svd(output_factor @ input_factor.T, full_matrices=False)
    is_significant = singular_values > _MIN_HANKEL_SINGULAR_VALUE
    weights = singular_values[is_significant, None] ** -0.5
    return weights * u.T[is_significant] @ output_factor, (weights * vt[is_significant] @ input_factor).T


def _compress_rows(factor: Matrix) -> Matrix:
    """Return a matrix with as few rows as possible and the same product factor' factor."""
    _, singular_values, vt = np.linalg.svd(factor, full_matrices=False)
    is_significant = singular_values >= _NEGLIGIBLE_MAGNITUDE * singular_values[0]
    compressed_factor: Matrix = singular_values[is_significant, None] * vt[is_significant]
    return compressed_factor
