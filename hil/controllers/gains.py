"""PID and LQR gains for any rig, from values normalized by its characteristic scales."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hil.config import Config
from hil.config.baselines import PidSettings
from hil.config.observation import Feature
from hil.control.linear import discretize_with_delay, solve_dlqr
from hil.control.scales import compute_characteristic_scales
from hil.controllers.state_feedback import Gains


class NormalizedPid(NamedTuple):
    """A PID in characteristic scales. `kp` and `kd` include the plant's stiffness and damping."""

    kp: float
    ki: float
    kd: float
    band: float
    lead: float


TUNED_PID = NormalizedPid(kp=0.15, ki=0.0334, kd=0.582, band=0.219, lead=2.09)  # by tools/tune_baselines.py


def resolve_pid_settings(config: Config, pid: NormalizedPid = TUNED_PID) -> PidSettings:
    """Return `config.pid` with each null setting derived from `pid`."""
    gains = compute_pid_gains(config, pid)
    return PidSettings.model_construct(
        kp=gains.kp, ki=gains.ki, kd=gains.kd, band=gains.band, lead=gains.lead
    )


def compute_pid_gains(config: Config, pid: NormalizedPid = TUNED_PID) -> Gains:
    """A setting in `config.pid` takes precedence over the value derived from `pid`."""
    scales, plant, settings = compute_characteristic_scales(config), config.plant, config.pid
    kp = max(pid.kp * scales.stiffness - plant.stiffness, 0.0)
    kd = max(pid.kd * scales.stiffness * scales.time - plant.damping, 0.0)
    return _build_gains(
        config,
        kp=kp if settings.kp is None else settings.kp,
        ki=pid.ki * scales.stiffness / scales.time if settings.ki is None else settings.ki,
        kd=kd if settings.kd is None else settings.kd,
        pending_force_gain=0.0,
        band=pid.band * scales.length if settings.band is None else settings.band,
        lead=pid.lead * scales.time if settings.lead is None else settings.lead,
    )


def compute_lqr_gains(config: Config) -> Gains:
    """The regulator of [x - r, v, pending force, integral of x - r], for the midpoint of the delay range."""
    scales, plant, settings = compute_characteristic_scales(config), config.plant, config.lqr
    period, lead = config.loop.period / scales.time, settings.lead
    error_gain, velocity_gain, pending_force_gain, integral_gain = _solve_normalized_lqr(
        plant.damping / (scales.stiffness * scales.time),
        plant.stiffness / scales.stiffness,
        period,
        period * sum(config.ranges.delay_periods) / 2,
        (settings.error_weight, settings.velocity_weight, 0.0, settings.integral_weight),
    )
    # `update_controller` integrates the current, extrapolated error. Subtract that part from kp and kd.
    return _build_gains(
        config,
        kp=(error_gain - integral_gain * (period + lead)) * scales.stiffness,
        ki=integral_gain / (1.0 + pending_force_gain) * scales.stiffness / scales.time,
        kd=(velocity_gain - integral_gain * lead * period / 2) * scales.stiffness * scales.time,
        pending_force_gain=pending_force_gain,
        band=settings.band * scales.length,
        lead=lead * scales.time,
    )


@lru_cache  # the robustness suite creates a step function for each scenario
def _solve_normalized_lqr(
    damping: float, stiffness: float, period: float, delay: float, state_weights: tuple[float, ...]
) -> tuple[float, ...]:
    state_matrix, input_matrix = np.eye(4), np.zeros(4)
    state_matrix[:3, :3], input_matrix[:3] = discretize_with_delay(1.0, damping, stiffness, period, delay)
    state_matrix[3, 0] = period
    return tuple(solve_dlqr(state_matrix, input_matrix, np.array(state_weights)).tolist())


def _build_gains(config: Config, **feedback_gains: float) -> Gains:
    return Gains(
        **feedback_gains,
        stiffness=config.plant.stiffness,
        cubic=config.plant.cubic,
        damping=config.plant.damping,
        period=config.loop.period,
        force_limit=config.limits.force,
    )


def compute_initial_feature_gains(config: Config) -> dict[Feature, float]:
    """Return training's initial controller, which approximates the tuned PID, in N per unit of feature."""
    gains = compute_pid_gains(config.model_copy(update={"pid": PidSettings()}))
    return {
        "r": gains.stiffness,
        "e": gains.kp,
        "de": gains.kd,
        "ila": gains.ki,
        "dx": -0.75 * gains.kd / gains.period,
    }
