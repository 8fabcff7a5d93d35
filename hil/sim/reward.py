"""The ES-TD3 paper's reward, and the tracking cost for imperfect rigs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.control.scales import compute_characteristic_scales


class RewardWeights(NamedTuple):
    error: float
    effort: float
    crash: float
    bonus: float
    band: float
    position_min: float
    position_max: float


def build_reward_weights(config: Config) -> RewardWeights:
    settings, limits = config.reward, config.limits
    return RewardWeights(
        error=settings.error,
        effort=settings.effort,
        crash=settings.crash,
        bonus=settings.bonus,
        band=settings.band,
        position_min=limits.position_min,
        position_max=limits.position_max,
    )


def compute_reward[Values: (float, NDArray[np.float64])](
    weights: RewardWeights, force: Values, x: Values, r: Values
) -> Values:
    """`x` and `r` belong to the sample after `force`. Branch-free, so that it also accepts arrays."""
    e = r - x
    is_outside = (x <= weights.position_min) | (x >= weights.position_max)
    cost = weights.error * e * e + weights.effort * force * force + weights.crash * is_outside
    reward: Values = weights.bonus * (abs(e) <= weights.band) - cost
    return reward


class TrackingWeights(NamedTuple):
    """Weights of the cost that the default training minimizes."""

    error: float  # per m
    precision: float  # of the logarithmic term
    precision_scale: float  # m, the error below which the logarithmic term is approximately linear
    chatter: float  # per N of change in force


def build_tracking_weights(config: Config, precision: float = 0.2, chatter: float = 0.5) -> TrackingWeights:
    scales = compute_characteristic_scales(config)
    return TrackingWeights(1 / scales.length, precision, config.limits.travel / 3000, chatter / scales.force)


def compute_tracking_cost(weights: TrackingWeights, e: float, force_change: float) -> float:
    """The logarithmic term weights small errors, which the linear error of a step would dominate."""
    log_error = math.log(1.0 + abs(e) / weights.precision_scale)
    return weights.error * abs(e) + weights.precision * log_error + weights.chatter * abs(force_change)
