"""The interface between the learners and the environment in which they train."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hil.train.actors import ActorArchitecture
from hil.train.normalization import Float32Array, Normalization, ObservationLayout

# Whatever an environment needs to reproduce a set of episodes. Opaque to its callers.
type Scenarios = Any


class RolloutResult(NamedTuple):
    """The episodes of a population. Each array has one element per actor."""

    returns: NDArray[np.float64]  # mean over the scenarios
    fitness: NDArray[np.float64]  # the same, of the shaped reward
    crash_counts: NDArray[np.int64]
    step_count: int
    trajectories: list[Float32Array]  # if recorded, the transitions of one episode per actor


class Transitions(NamedTuple):
    """Normalized transitions. A trajectory concatenates these fields as columns, with one row per step."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    not_terminated: Tensor  # 0 after a terminal state; truncation by a time limit is not terminal
    next_observations: Tensor


def get_transition_widths(architecture: ActorArchitecture) -> list[int]:
    """Return the number of columns of each field of `Transitions`."""
    return [architecture.observation_dim, architecture.action_dim, 1, 1, architecture.observation_dim]


class TrainingEnvironment(Protocol):
    normalization: Normalization
    observation_layout: ObservationLayout
    max_episode_steps: int  # of a training episode
    evaluation_scenarios: Scenarios  # whose return is reported
    validation_scenarios: Scenarios  # whose fitness selects the best actor; None selects by evaluation return
    is_training_return_comparable: bool  # with the evaluation return, so that it can be reported instead
    can_evaluate_every_iteration: bool  # enough to evaluate in every iteration

    def sample_scenarios(self, rng: np.random.Generator, scenario_count: int) -> Scenarios:
        """Return scenarios to train on.

        Args:
            rng: The source of all their randomness.
            scenario_count: How many to sample. An environment with one fixed scenario returns only that.
        """

    def run_episodes(
        self,
        architecture: ActorArchitecture,
        population: Tensor,
        scenarios: Scenarios,
        noise: Float32Array | None = None,
        record_trajectories: bool = False,
    ) -> RolloutResult:
        """Run each actor on each scenario.

        Args:
            architecture: Common to all actors.
            population: The actors' weights, [actor, weight].
            scenarios: From `sample_scenarios`, or the evaluation or validation scenarios.
            noise: Exploration noise, [actor, step, action]. None for no noise.
            record_trajectories: Return the transitions of actor n on scenario n, modulo the scenario count.
        """

    def apply_initial_controller(self, architecture: ActorArchitecture, actor_weights: Tensor) -> None:
        """Write the initial controller, if one is configured, into a new actor.

        Args:
            architecture: The actor's architecture.
            actor_weights: Its weights, which are modified in place.
        """

    def close(self) -> None:
        """Release threads and other resources."""
