"""Linear models of controllers. The observation's dynamics come from differentiating its own update."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hil.config import Config
from hil.control.linear import Matrix
from hil.control.observation import (
    Observation,
    ObservationParameters,
    initialize_observation,
    update_observation,
)
from hil.control.parameters import build_observation_parameters
from hil.control.scales import compute_characteristic_scales
from hil.controllers.equilibrium import find_static_equilibrium
from hil.controllers.model_reduction import compute_balanced_projection
from hil.controllers.policy_function import PolicyFunction
from hil.controllers.policy_jacobian import differentiate_policy
from hil.controllers.recurrent_equilibrium import find_recurrent_equilibrium

_OBSERVATION_STEP = 1e-4  # for finite differences, relative to the smallest saturation level
_INPUT_COUNT = 3


class LinearizedController(NamedTuple):
    """z' = a z + b y and u = c z + d y, in deviations from the equilibrium at `x`.

    The input y is [measured x, measured v, previous command], and z is the controller's state.
    """

    x: float
    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix


def linearize_policy(
    policy: PolicyFunction, config: Config, compute_holding_force: Callable[[float], float], r: float
) -> LinearizedController | None:
    """Differentiate `policy` at its equilibrium for the reference `r`. None if it has none."""
    find_equilibrium = find_recurrent_equilibrium if policy.state_size else find_static_equilibrium
    with np.errstate(all="ignore"):  # a policy may output non-finite values, and the results are checked
        equilibrium = find_equilibrium(policy, config, compute_holding_force, r)
        if equilibrium is None:
            return None
        frames = policy.build_steady_frames([equilibrium.observation])[0]
        policy_jacobian = differentiate_policy(policy, config, frames, equilibrium.state)
    if not np.isfinite(policy_jacobian).all():
        return None
    x, parameters = equilibrium.observation.x, build_observation_parameters(config)
    model = _assemble_model(policy, policy_jacobian, _differentiate_observation(parameters, x, r), x)
    return _reduce_model(model, config)


def _assemble_model(
    policy: PolicyFunction, policy_jacobian: Matrix, observation_jacobian: Matrix, x: float
) -> LinearizedController:
    """The model's state is [previous observation, earlier frames, recurrent state]."""
    feature_count = len(policy.feature_indices)
    sizes = [len(Observation._fields), (policy.frame_count - 1) * feature_count, policy.state_size]
    # Each quantity below is the rows that give it from [z, y].
    previous_observation, earlier_frames, state, inputs = np.split(
        np.eye(sum(sizes) + _INPUT_COUNT), np.cumsum(sizes)
    )
    observation = observation_jacobian @ np.vstack([previous_observation, inputs])
    frames = np.vstack([earlier_frames, observation[policy.feature_indices]])
    outputs = policy_jacobian @ np.vstack([frames, state])
    a, b = np.hsplit(np.vstack([observation, frames[feature_count:], outputs[1:]]), [-_INPUT_COUNT])
    c, d = np.split(outputs[0], [-_INPUT_COUNT])
    return LinearizedController(x, a, b, c, d)


def _reduce_model(model: LinearizedController, config: Config) -> LinearizedController:
    """Remove the modes that do not take part in the loop.

    They would be spurious poles, like that at 1 of the difference of two integrators. Without them, the
    margins of a large recurrent network are also fast to compute.
    """
    time, length, force = compute_characteristic_scales(config)
    left, right = compute_balanced_projection(
        model.a, model.b * [length, length / time, force], model.c[None] / force
    )
    return model._replace(a=left @ model.a @ right, b=left @ model.b, c=model.c @ right)


def _differentiate_observation(parameters: ObservationParameters, x: float, r: float) -> Matrix:
    """Return the Jacobian of `update_observation` by [previous observation, x, v, force]."""
    parameters = parameters._replace(integral_limit=math.inf)
    operating_point = np.array([*initialize_observation(parameters, 0.0, x, 0.0, r, 0.0), x, 0.0, 0.0])

    def evaluate_update(point: Matrix) -> Matrix:
        *previous_fields, measured_x, measured_v, force = point.tolist()
        return np.array(
            update_observation(
                parameters, Observation(*previous_fields), force, measured_x, measured_v, r, 0.0
            )
        )

    # A power of two keeps the perturbed values exact.
    step = 2.0 ** math.floor(math.log2(_OBSERVATION_STEP * min(parameters.error_scale, parameters.band)))
    return np.column_stack(
        [
            (evaluate_update(operating_point + offset) - evaluate_update(operating_point - offset))
            / (2 * step)
            for offset in step * np.eye(len(operating_point))
        ]
    )
