"""A policy as a pure function, and the frame stack and recurrent state that one run keeps for it."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hil.control.linear import Matrix
from hil.control.observation import Observation


class PolicyFunction(NamedTuple):
    """`evaluate` maps rows of stacked frames and of states to forces in N and to rows of next states.

    A frame holds the observation's fields at `feature_indices`, and a stack has the oldest frame first.
    """

    evaluate: Callable[[Matrix, Matrix], tuple[Matrix, Matrix]]
    feature_indices: list[int]
    frame_count: int
    state_size: int

    def build_steady_frames(self, observations: list[Observation]) -> Matrix:
        """Return a row for each of `observations`, with that observation in every frame."""
        return np.array(observations)[:, self.feature_indices * self.frame_count]


class StatefulStepFunction:
    """The step function of one run. Its recurrent state starts as `initial_state`, or else as zeros."""

    def __init__(self, policy: PolicyFunction, initial_state: Matrix | None = None) -> None:
        self._policy = policy
        self._select_features = itemgetter(*policy.feature_indices)
        self._frames: Matrix | None = None
        self.state = np.zeros(policy.state_size) if initial_state is None else initial_state

    def __call__(self, observation: Observation) -> float:
        frames, feature_count = self._frames, len(self._policy.feature_indices)
        if frames is None:
            # Zero padding would look like a jump from the origin, and cause a derivative kick.
            frames = self._frames = self._policy.build_steady_frames([observation])
        else:
            frames[0, :-feature_count] = frames[0, feature_count:]
            frames[0, -feature_count:] = self._select_features(observation)
        forces, next_states = self._policy.evaluate(frames, self.state[None])
        self.state = next_states[0]
        # A saturating activation can hide an infinite state from the force.
        return float(forces[0]) if np.isfinite(self.state).all() else math.nan
