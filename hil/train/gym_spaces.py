"""Validate a Gymnasium environment's spaces, and derive the policy's inputs and scaling from them."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple, flatdim
from gymnasium.wrappers import FlattenObservation

from hil.errors import BadInput
from hil.train.normalization import Float32Array, Normalization, ObservationLayout

_MAX_NORMALIZED_HALF_RANGE = 1e6  # an observation with wider bounds is treated as unbounded
# From here on a bound stands for infinity. Smaller ones occur as real limits, in pascals or watts.
_MAX_ACTION_BOUND = 1e9


def validate_action_space(space: Space[Any]) -> Box:
    if not isinstance(space, Box):
        raise BadInput(f"training needs bounded Box actions, and action_space is {space}")
    if not (np.abs(np.array([space.low, space.high], float)) < _MAX_ACTION_BOUND).all():
        raise BadInput(
            f"training needs bounded Box actions, and action_space is {space}. The policy's output spans "
            f"the bounds, so set them to the actuator's limits, below {_MAX_ACTION_BOUND:g} in magnitude"
        )
    return space


def flatten_observations(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Return `env` with a Box observation space."""
    space = env.observation_space
    if isinstance(space, Box):  # the wrapper would round each observation to the space's dtype
        return env
    if not (isinstance(space, Space) and space.is_np_flattenable):
        raise BadInput(f"training needs observations of a fixed size, and observation_space is {space}")
    return FlattenObservation(env)


def compute_observation_layout(space: Space[Any]) -> ObservationLayout:
    """Return where `flatten_observations` puts each member of `space`. A Box has no members."""
    if isinstance(space, Box):
        return []
    layout: ObservationLayout = []
    offset = 0
    for path, member_space in _iterate_members(space, []):
        size = int(flatdim(member_space))
        layout.append({"path": path, "space": type(member_space).__name__, "offset": offset, "size": size})
        offset += size
    return layout


def _iterate_members(
    space: Space[Any], path: list[str | int]
) -> Iterator[tuple[list[str | int], Space[Any]]]:
    if isinstance(space, Dict):
        for key, member_space in space.spaces.items():
            yield from _iterate_members(member_space, [*path, str(key)])
    elif isinstance(space, Tuple):
        for index, member_space in enumerate(space.spaces):
            yield from _iterate_members(member_space, [*path, index])
    else:
        yield path, space


def build_normalization(
    observation_space: Box, action_space: Box, normalize_observations: bool
) -> Normalization:
    midpoint, half_range = _compute_midpoint_and_half_range(observation_space)
    is_normalized = normalize_observations & (half_range > 0) & (half_range < _MAX_NORMALIZED_HALF_RANGE)
    midpoint[~is_normalized], half_range[~is_normalized] = 0.0, 1.0
    return Normalization(midpoint, np.reciprocal(half_range), *_compute_midpoint_and_half_range(action_space))


def _compute_midpoint_and_half_range(space: Box) -> tuple[Float32Array, Float32Array]:
    lower_bound, upper_bound = (
        np.clip(bound.ravel().astype(float), -1e30, 1e30) for bound in (space.low, space.high)
    )
    midpoint, half_range = (upper_bound + lower_bound) / 2, (upper_bound - lower_bound) / 2
    return midpoint.astype(np.float32), half_range.astype(np.float32)
