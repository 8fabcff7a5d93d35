"""Verify the configured plant against the lift, before a controller relies on the guard."""

import math

import numpy as np

from hil.config import Config
from hil.errors import SafetyStop
from hil.protocol.messages import State, Status
from hil.safety.bounds import compute_envelope, compute_transit_range
from hil.safety.firmware_settings import FirmwareSettings
from hil.safety.plant_measurement import MotionRegression, PlantMeasurement

# The guard's margins cover these errors beyond `ranges`; see "Model error" in docs/safety.md.
_MAX_MASS_FACTOR = 1.1
_MIN_MASS_FACTOR = 0.6
_SPRING_FORCE_TOLERANCE = 0.1  # of limits.force, at the farthest limit

_FRICTION_VARIATION = 0.01  # of limits.force, over the measured distance; it resembles a spring
_COVERAGE_FACTOR = 3.0  # standard errors
_FIT_INTERVAL_FACTOR = 1.4  # each fit has this many times the samples of the previous one
_MAX_SAMPLE_COUNT = 20_000


class ModelMismatchError(SafetyStop):
    """The lift measured a plant that the guard does not protect."""


class ModelCheck:
    """Consumes the statuses of one lift."""

    def __init__(self, config: Config, settings: FirmwareSettings) -> None:
        self._config, self._settings, self._envelope = config, settings, compute_envelope(config)
        self._positions: list[float] = []
        self._forces: list[float] = []
        self._first_index: int | None = None
        survey_periods = settings.survey_move_count * settings.survey_time / config.loop.period
        self._next_fit_count = max(survey_periods, 3.0)
        self.measurement: PlantMeasurement | None = None  # the latest

    def add_status(self, status: Status) -> None:
        """Raise `ModelMismatchError` once the lift shows a plant that the guard does not protect."""
        if status.state != State.LIFTING:
            return
        if self._first_index is None:
            self._first_index = status.sample_index
        lost_count = (status.sample_index - self._first_index) % 2**32 - len(self._positions)
        if not 0 <= lost_count < _MAX_SAMPLE_COUNT - len(self._positions):
            return
        self._positions += [math.nan] * lost_count + [status.x]
        self._forces += [math.nan] * lost_count + [status.applied_force]
        if len(self._positions) >= self._next_fit_count:
            self._next_fit_count = _FIT_INTERVAL_FACTOR * len(self._positions)
            self._check_samples()

    def _check_samples(self) -> None:
        regression = MotionRegression(
            self._config, self._settings, np.array(self._positions), np.array(self._forces)
        )
        if not regression.is_solvable:
            return
        self.measurement = measurement = regression.fit_constant_load()
        if self._is_mismatch(measurement) and all(map(self._is_mismatch, regression.fit_changing_load())):
            envelope = self._envelope
            raise ModelMismatchError(
                f"the lift measured a mass of {measurement.mass:.3g} kg and a stiffness of "
                f"{max(measurement.stiffness, 0):.3g} N/m, but the guard is configured for "
                f"{envelope.mass_min:.3g} to {envelope.mass_max:.3g} kg and {envelope.stiffness_min:.3g} to "
                f"{envelope.stiffness_max:.3g} N/m. Run `hil calibrate`, and pass its file as --config"
            )

    def _is_mismatch(self, measurement: PlantMeasurement) -> bool:
        config, envelope = self._config, self._envelope
        max_extension = max(map(abs, compute_transit_range(config)))
        # The slope of a cubic spring is three times its secant, which the envelope's bounds contain.
        cubic_slope = 2 * max(map(abs, (config.plant.cubic, *config.ranges.cubic))) * max_extension**2
        mass_margin = _COVERAGE_FACTOR * measurement.mass_error
        stiffness_margin = (
            _COVERAGE_FACTOR * measurement.stiffness_error
            + cubic_slope
            + config.limits.force * (_SPRING_FORCE_TOLERANCE / max_extension)
            + config.limits.force * (_FRICTION_VARIATION / measurement.distance)
        )
        return not (
            _MIN_MASS_FACTOR * envelope.mass_min - mass_margin - measurement.mass_bias
            <= measurement.mass
            <= _MAX_MASS_FACTOR * envelope.mass_max + mass_margin
            and envelope.stiffness_min - stiffness_margin
            <= measurement.stiffness
            <= envelope.stiffness_max + stiffness_margin
        )
