"""The control law of `pid` and `lqr`: feed-forward, state feedback and an integrator with anti-windup."""

from typing import NamedTuple

from hil.control.observation import Observation
from hil.numeric import clamp


class Gains(NamedTuple):
    kp: float
    ki: float
    kd: float
    pending_force_gain: float  # on the previous command, which the delay has not yet applied; 0 in a PID
    band: float
    lead: float
    stiffness: float  # this and the next two are the feed-forward model
    cubic: float
    damping: float
    period: float
    force_limit: float


class ControllerState(NamedTuple):
    integral: float  # N
    requested_force: float  # the latest output


def compute_model_force(gains: Gains, x: float, v: float) -> float:
    return (gains.stiffness + gains.cubic * x * x) * x + gains.damping * v


def initialize_controller(gains: Gains, observation: Observation) -> ControllerState:
    """Set the integrator for a bumpless transfer from the lift."""
    return ControllerState(observation.u1 - compute_model_force(gains, observation.x, 0.0), observation.u1)


def update_controller(gains: Gains, state: ControllerState, observation: Observation) -> ControllerState:
    """Return the next state, whose `requested_force` is the output for `observation`."""
    integral, e, de = state.integral, observation.e, observation.de
    error = clamp(e + gains.lead * de, -gains.band, gains.band)
    # Conditional integration: freeze the integrator while the saturation or the filter limits the force.
    if (state.requested_force - observation.u1) * error <= 0.0:
        integral = clamp(integral + gains.ki * gains.period * error, -gains.force_limit, gains.force_limit)
    holding_force = compute_model_force(gains, observation.r, de + observation.v) + integral
    delay_compensation = gains.pending_force_gain * (observation.u1 - holding_force)
    return ControllerState(integral, holding_force + gains.kp * e + gains.kd * de - delay_compensation)


class StateFeedbackController:
    """`update_controller` as a step function."""

    def __init__(self, gains: Gains) -> None:
        self.gains = gains
        self._state: ControllerState | None = None

    def __call__(self, observation: Observation) -> float:
        state = self._state or initialize_controller(self.gains, observation)
        self._state = update_controller(self.gains, state, observation)
        return self._state.requested_force
