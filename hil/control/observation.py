"""The controller's input. An observation is also the complete state of the control step."""

import math
from typing import NamedTuple

from hil.config.observation import Feature
from hil.numeric import clamp


class Observation(NamedTuple):
    x: float
    v: float
    r: float
    e: float  # r - x
    de: float  # reference slope minus v, so that a step causes no derivative kick
    ie: float  # integral of e
    u1: float  # force commanded one tick ago
    u2: float  # force commanded two ticks ago
    dv: float  # change of v over the last tick
    sdv: float  # dv, soft-saturated at band / lead
    dx: float  # change of x minus the integral of v, soft-saturated: an estimate of the noise in v
    se: float  # e, soft-saturated at error_scale, so that small errors can have a separate gain
    fse: float  # exponential moving average of se
    la: float  # e extrapolated by `lead`, soft-saturated at `band` and attenuated far beyond it
    ila: float  # integral of la, which does not wind up during a large step


# The index in `Observation` of each feature name that configurations, manifests and logs store.
FEATURE_INDICES: dict[Feature, int] = {
    "x": 0,
    "v": 1,
    "r": 2,
    "e": 3,
    "de": 4,
    "ie": 5,
    "u1": 6,
    "u2": 7,
    "dv": 8,
    "sdv": 9,
    "dx": 10,
    "se": 11,
    "fse": 12,
    "la": 13,
    "ila": 14,
}


class ObservationParameters(NamedTuple):
    period: float
    integral_limit: float
    error_scale: float
    band: float
    lead: float


_ATTENUATION_BANDS = 10.0  # error at which la is halved, in units of `band`
_SMOOTHING_LEADS = 2.0  # time constant of fse, in units of `lead`
_INTEGRATOR_LIMIT_LEADS = 50.0  # bound on ila, in units of `lead * band`
_RESIDUAL_BAND_FRACTION = 0.25  # saturation level of dx, in units of `band`


def apply_soft_saturation(value: float, level: float) -> float:
    return value / math.sqrt(1.0 + (value / level) ** 2)


def compute_lookahead_error(parameters: ObservationParameters, e: float, de: float) -> float:
    predicted_error = e + parameters.lead * de
    attenuation = 1.0 + (predicted_error / (_ATTENUATION_BANDS * parameters.band)) ** 2
    return apply_soft_saturation(predicted_error, parameters.band) / attenuation


def compute_smoothing_factor(parameters: ObservationParameters) -> float:
    """Return the weight of the newest sample in fse."""
    return parameters.period / (parameters.period + _SMOOTHING_LEADS * parameters.lead)


def compute_integrator_limit(parameters: ObservationParameters) -> float:
    """Return the bound on ila."""
    return _INTEGRATOR_LIMIT_LEADS * parameters.lead * parameters.band


def initialize_observation(
    parameters: ObservationParameters, force: float, x: float, v: float, r: float, slope: float
) -> Observation:
    """Return a run's first observation. `force` held the mass until then, and `slope` is dr/dt."""
    e, de = r - x, slope - v
    se, la = apply_soft_saturation(e, parameters.error_scale), compute_lookahead_error(parameters, e, de)
    return Observation(x, v, r, e, de, 0.0, force, force, 0.0, 0.0, 0.0, se, 0.0, la, 0.0)


def update_observation(
    parameters: ObservationParameters,
    previous_observation: Observation,
    force: float,
    x: float,
    v: float,
    r: float,
    slope: float,
) -> Observation:
    """Return the next observation. `force` was commanded for the previous one, and `slope` is dr/dt."""
    period, ie_limit, error_scale, band, lead = parameters
    e, de, dv = r - x, slope - v, v - previous_observation.v
    ie = clamp(previous_observation.ie + 0.5 * period * (previous_observation.e + e), -ie_limit, ie_limit)
    sdv = apply_soft_saturation(dv, band / lead)
    dx = apply_soft_saturation(
        x - previous_observation.x - 0.5 * period * (previous_observation.v + v),
        _RESIDUAL_BAND_FRACTION * band,
    )
    se, la = apply_soft_saturation(e, error_scale), compute_lookahead_error(parameters, e, de)
    fse = previous_observation.fse + compute_smoothing_factor(parameters) * (se - previous_observation.fse)
    ila_limit = compute_integrator_limit(parameters)
    ila = clamp(previous_observation.ila + period * la, -ila_limit, ila_limit)
    return Observation(x, v, r, e, de, ie, force, previous_observation.u1, dv, sdv, dx, se, fse, la, ila)
