"""The shaped reward that training on the rig maximizes."""

from typing import NamedTuple

from hil.config import Config
from hil.sim.reward import RewardWeights, TrackingWeights, build_tracking_weights, compute_tracking_cost

_MIN_CONSTANT_REFERENCE_FRACTION = 0.35  # of an episode, before the error counts as steady-state error
_MAX_STEADY_STATE_ERROR = 0.1  # in units of the rig's characteristic length


class ShapingParameters(NamedTuple):
    reward_weight: float
    proximity_weight: float
    proximity_band: float  # m; the error at which the proximity bonus is halved
    tracking_weight: float
    tracking_term_weights: TrackingWeights
    steady_state_weight: float
    filter_correction_weight: float
    crash_weight: float
    discount_horizon: float  # ticks


def build_shaping_parameters(config: Config) -> ShapingParameters:
    settings = config.train.shaping
    return ShapingParameters(
        reward_weight=settings.reward,
        proximity_weight=settings.nearness,
        proximity_band=config.reward.band or config.limits.travel / 3000,
        tracking_weight=settings.tracking,
        tracking_term_weights=build_tracking_weights(config, settings.precision, settings.chatter),
        steady_state_weight=settings.steady,
        filter_correction_weight=settings.overruled,
        crash_weight=settings.crash,
        discount_horizon=1 / (1 - config.train.gamma),
    )


def shape_reward(
    shaping: ShapingParameters, reward: float, error: float, force_change: float, filter_correction: float
) -> float:
    """Return one tick's shaped reward.

    Args:
        shaping: The weights of the terms.
        reward: The task's unshaped reward.
        error: Reference minus position, in m.
        force_change: The change of the commanded force since the previous tick, in N.
        filter_correction: Commanded minus requested force, in N.
    """
    shaped_reward = shaping.reward_weight * reward - shaping.filter_correction_weight * abs(filter_correction)
    if shaping.proximity_weight:
        band = shaping.proximity_band
        shaped_reward += shaping.proximity_weight * band / (band + abs(error))
    if shaping.tracking_weight:
        tracking_cost = compute_tracking_cost(shaping.tracking_term_weights, error, force_change)
        shaped_reward -= shaping.tracking_weight * tracking_cost
    return shaped_reward


def compute_steady_state_cost(
    shaping: ShapingParameters, error: float, constant_reference_fraction: float
) -> float:
    """Return the cost of `error`, once the reference has been constant for that fraction of an episode.

    It is bounded, so that one scenario with a limit cycle cannot dominate the fitness.
    """
    if constant_reference_fraction < _MIN_CONSTANT_REFERENCE_FRACTION:
        return 0.0
    normalized_error = shaping.tracking_term_weights.error * abs(error)
    return shaping.steady_state_weight * min(normalized_error, _MAX_STEADY_STATE_ERROR)


def compute_skipped_tick_cost(
    shaping: ShapingParameters, reward_weights: RewardWeights, force_limit: float, r: float
) -> float:
    """Return the penalty for each tick that a crash skips, at the reference `r`.

    No tick within the travel costs more, so crashing early never increases the fitness.
    """
    max_error = max(r - reward_weights.position_min, reward_weights.position_max - r)
    min_reward = -reward_weights.error * max_error * max_error - reward_weights.effort * force_limit**2
    min_shaped_reward = shape_reward(shaping, min_reward, max_error, 2 * force_limit, 0.0)
    min_shaped_reward -= compute_steady_state_cost(shaping, max_error, 1.0)
    return -shaping.crash_weight * min(min_shaped_reward, 0.0)
