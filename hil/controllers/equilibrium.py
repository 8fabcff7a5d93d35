"""The closed-loop equilibrium of a policy without recurrent state, by a search over the travel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hil.config import Config
from hil.control.linear import Matrix
from hil.control.observation import (
    Observation,
    ObservationParameters,
    compute_integrator_limit,
    initialize_observation,
)
from hil.control.parameters import build_observation_parameters
from hil.controllers.policy_function import PolicyFunction
from hil.numeric import clamp

_GRID_POINT_COUNT = 101
_GRID_REFINEMENT_COUNT = 3


class Equilibrium(NamedTuple):
    observation: Observation
    state: Matrix  # the policy's recurrent state


def build_steady_observation(
    parameters: ObservationParameters, force: float, x: float, r: float, ie: float, ila: float
) -> Observation:
    """Return the observation of a mass that `force` holds at `x`, with `ie` and `ila` within their bounds."""
    observation = initialize_observation(parameters, force, x, 0.0, r, 0.0)
    ie_limit, ila_limit = parameters.integral_limit, compute_integrator_limit(parameters)
    return observation._replace(
        ie=clamp(ie, -ie_limit, ie_limit), fse=observation.se, ila=clamp(ila, -ila_limit, ila_limit)
    )


def find_static_equilibrium(
    policy: PolicyFunction, config: Config, compute_holding_force: Callable[[float], float], r: float
) -> Equilibrium | None:
    """Return the equilibrium that is nearest to the reference `r`, or None if the travel has none."""
    limits, parameters = config.limits, build_observation_parameters(config)
    ie_limit = min(parameters.integral_limit, limits.travel * config.task.duration)

    def build_observation(x: float, integral: float) -> Observation:
        ie = clamp(integral, -ie_limit, ie_limit)
        return build_steady_observation(parameters, compute_holding_force(x), x, r, ie, integral)

    def compute_net_forces(observations: list[Observation]) -> Matrix:
        forces, _ = policy.evaluate(
            policy.build_steady_frames(observations), np.empty((len(observations), 0))
        )
        holding_forces = np.array([observation.u1 for observation in observations])
        net_forces: Matrix = np.clip(forces, -limits.force, limits.force) - holding_forces
        return net_forces

    x = _find_nearest_root(
        lambda positions: compute_net_forces([build_observation(position, 0.0) for position in positions]),
        (limits.position_min, limits.position_max),
        r,
    )
    # The integral grows with the sign of the error that remains without it, until that error is zero.
    integral = _find_nearest_root(
        lambda integrals: compute_net_forces([build_observation(r, value) for value in integrals]),
        (-ie_limit, ie_limit) if x is None else (0.0, (r - x) * config.task.duration),
        0.0,
    )
    if integral is not None:
        return Equilibrium(build_observation(r, integral), np.empty(0))
    return None if x is None else Equilibrium(build_observation(x, 0.0), np.empty(0))


def _find_nearest_root(
    function: Callable[[list[float]], Matrix], interval: tuple[float, float], target: float
) -> float | None:
    """Return the sign change of the vectorized `function` in `interval` that is nearest to `target`."""
    start, end = interval
    for _ in range(_GRID_REFINEMENT_COUNT):
        grid = np.linspace(start, end, _GRID_POINT_COUNT)
        signs = np.sign(function(grid.tolist()))
        (crossing_indices,) = np.nonzero(signs[:-1] * signs[1:] <= 0)
        if not crossing_indices.size:
            return None
        index = crossing_indices[np.argmin(np.abs(grid[crossing_indices] - target))]
        start, end = grid[index], grid[index + 1]
    return float(start + end) / 2
