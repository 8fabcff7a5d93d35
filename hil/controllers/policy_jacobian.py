"""Differentiate a policy by central differences."""

import numpy as np

from hil.config import Config
from hil.control.linear import Matrix
from hil.control.observation import FEATURE_INDICES
from hil.control.scales import compute_feature_scales
from hil.controllers.policy_function import PolicyFunction

# Both steps are well above float32 rounding.
_FEATURE_STEP = 5e-4  # relative to the feature's scale
_STATE_STEP = 2e-3  # relative to the element's magnitude, if that exceeds 1
_MAX_FORCE_CHANGE = 0.01  # of the force limit
_STEP_REDUCTION_FACTOR = 8
_MAX_STEP_REDUCTION_COUNT = 4


def differentiate_policy(policy: PolicyFunction, config: Config, frames: Matrix, state: Matrix) -> Matrix:
    """Return the Jacobian of [force, next state] by [`frames`, `state`], which are both vectors."""
    scales = {FEATURE_INDICES[name]: scale for name, (_, scale) in compute_feature_scales(config).items()}
    feature_steps = [_FEATURE_STEP * scales[index] for index in policy.feature_indices * policy.frame_count]
    steps = np.append(feature_steps, _STATE_STEP * np.maximum(1.0, np.abs(state)))
    point = np.append(frames, state)
    jacobian, column_indices = np.empty((1 + len(state), len(point))), np.arange(len(point))
    for _ in range(1 + _MAX_STEP_REDUCTION_COUNT):
        # With the steps as float32 rounds them, an integrator's pole is exactly 1.
        offsets = np.diag(steps)[column_indices]
        upper_points, lower_points = (
            (point + sign * offsets).astype(np.float32).astype(np.float64) for sign in (1, -1)
        )
        upper_outputs, lower_outputs = (
            np.column_stack(policy.evaluate(points[:, : len(frames)], points[:, len(frames) :]))
            for points in (upper_points, lower_points)
        )
        differences = upper_outputs.astype(np.float64) - lower_outputs
        jacobian[:, column_indices] = differences.T / (upper_points - lower_points).sum(axis=1)
        # A state's unit is unknown, so its step may be large enough to saturate the force.
        is_too_large = np.abs(differences[:, 0]) > _MAX_FORCE_CHANGE * config.limits.force
        column_indices = column_indices[is_too_large & (column_indices >= len(frames))]
        if not column_indices.size:
            break
        steps[column_indices] /= _STEP_REDUCTION_FACTOR
    return jacobian
