"""The checks that decide whether a fitted model is trustworthy."""

import numpy as np

from hil.identification.parameters import PhysicalParameters
from hil.identification.signals import NormalizedSignals

_MAX_VALIDATION_ERROR = 0.25
_MAX_RELATIVE_STANDARD_ERROR = 0.25
# A row may contain the force that preceded it instead of the force that follows it.
_MAX_LEAD_SAMPLES = 1.25
_MAX_RADIANS_PER_ROW = 2.0
_MIN_MOVING_ROW_COUNT, _MAX_SMALL_SAMPLE_ERROR = 30, 0.005  # with fewer rows, the lower error limit applies
_NEGLIGIBLE_FORCE_FRACTION = 0.01  # of the input's range


def find_model_problems(
    signals: NormalizedSignals,
    validation_error: float,
    parameters: PhysicalParameters,
    standard_errors: PhysicalParameters,
) -> list[str]:
    """Return the message of the first check that fails, or an empty list."""
    if validation_error > _MAX_VALIDATION_ERROR:
        recovery_hint = (
            "Check that the columns are correct, and that force and position were recorded synchronously"
            if signals.has_input
            else "Check that the log begins after the release and contains only the free decay"
        )
        return [
            f"no causal mass-spring-damper model fits: the error on held-out data is {validation_error:.0%} "
            f"(the limit is {_MAX_VALIDATION_ERROR:.0%}). {recovery_hint}"
        ]
    if -parameters.delay > _MAX_LEAD_SAMPLES * signals.period + 2 * standard_errors.delay:
        return [
            f"no causal model fits: the position leads the force by {-parameters.delay:.3g} s, "
            "so the columns were not recorded synchronously"
        ]
    if parameters.natural_frequency * signals.period > _MAX_RADIANS_PER_ROW:
        return [
            f"the natural frequency of {parameters.natural_frequency:.4g} rad/s is too high for the sample "
            f"rate of {1 / signals.period:.4g} Hz: record at a higher rate"
        ]
    if (
        signals.has_input
        and (moving_row_count := _count_moving_rows(signals)) < _MIN_MOVING_ROW_COUNT
        and validation_error > _MAX_SMALL_SAMPLE_ERROR
    ):
        return [
            f"only {moving_row_count} rows contain motion, too few to determine the model: record more motion"
        ]
    if parameter_names := _find_uncertain_parameters(signals, parameters, standard_errors):
        return [
            f"the recording does not determine the {' or the '.join(parameter_names)}: record more motion, "
            "with several steps in both directions"
        ]
    return []


def _count_moving_rows(signals: NormalizedSignals) -> int:
    displacements = np.abs(np.diff(signals.x))
    return int(np.count_nonzero(displacements > 0.02 * displacements.max()))


def _find_uncertain_parameters(
    signals: NormalizedSignals, parameters: PhysicalParameters, standard_errors: PhysicalParameters
) -> list[str]:
    if not signals.has_input:
        max_error = _MAX_RELATIVE_STANDARD_ERROR * parameters.natural_frequency
        return [] if standard_errors.natural_frequency < max_error else ["frequency"]
    # A parameter near zero always has a large relative error, which matters only if its force is significant.
    negligible_force = _NEGLIGIBLE_FORCE_FRACTION * signals.u_range
    negligible_stiffness = negligible_force / (signals.x_scale * np.ptp(signals.x))
    return [
        name
        for name, estimate, standard_error, absolute_tolerance in (
            ("mass", parameters.mass, standard_errors.mass, 0.0),
            ("stiffness", parameters.stiffness, standard_errors.stiffness, negligible_stiffness),
            ("coulomb", parameters.coulomb, standard_errors.coulomb, negligible_force),
        )
        if not standard_error < max(_MAX_RELATIVE_STANDARD_ERROR * estimate, absolute_tolerance)
    ]
