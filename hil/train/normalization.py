"""The conversion between an environment's units and those of the networks."""

from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]


class ObservationMember(TypedDict):
    """The policy inputs that one member of a Dict or Tuple observation occupies. The keys are stored."""

    path: list[str | int]  # the keys and indices that select it
    space: str  # the name of its Gymnasium space class
    offset: int
    size: int


ObservationLayout = list[ObservationMember]  # empty if the observation is a single array


class Normalization(NamedTuple):
    """input = (observation - offset) * scale, and action = offset + scale * output."""

    observation_offset: Float32Array
    observation_scale: Float32Array
    action_offset: Float32Array
    action_scale: Float32Array

    @property
    def observation_dim(self) -> int:
        return len(self.observation_offset)

    @property
    def action_dim(self) -> int:
        return len(self.action_offset)
