"""The interface that the training loops require of a learner."""

from abc import ABC, abstractmethod
from itertools import accumulate
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.environment import (
    RolloutResult,
    Scenarios,
    TrainingEnvironment,
    Transitions,
    get_transition_widths,
)
from hil.train.networks import TrainableNetwork
from hil.train.normalization import Float32Array
from hil.train.state import Stateful


class CollectionResult(NamedTuple):
    mean_return: float
    step_count: int
    update_count: int  # the gradient updates that are due for these steps


def compute_discounted_sums(values: Tensor, discount: float, bootstrap_value: float = 0.0) -> Tensor:
    """Return sums[t] = values[t] + discount * sums[t + 1], with `bootstrap_value` after the last step."""
    reversed_sums = accumulate(
        values.flatten().tolist()[::-1],
        lambda next_sum, value: value + discount * next_sum,
        initial=bootstrap_value,
    )
    return torch.tensor(list(reversed_sums)[:0:-1]).view(values.shape)


class Learner(Stateful, ABC):
    """A gradient-based algorithm. A subclass lists its mutable state in `checkpoint_attributes`."""

    is_stochastic: ClassVar[bool] = False  # the actor also outputs a log std
    is_on_policy: ClassVar[bool] = False  # it learns only from its own, complete episodes
    requires_tanh: ClassVar[bool] = False  # it ignores train.squash

    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        """Create the networks.

        Args:
            settings: The `train` section.
            architecture: That of the deterministic actor.
            actor_weights: The deterministic actor's initial weights, which are copied.
            generator: The source of randomness for initial weights and gradient updates.
        """
        self.settings, self.deterministic_architecture, self.generator = settings, architecture, generator
        self.architecture = architecture.add_log_std_outputs() if self.is_stochastic else architecture
        self._mean_indices = self.architecture.compute_mean_indices()
        self._transition_widths = get_transition_widths(architecture)
        layout = self.architecture.layout
        self.actor = TrainableNetwork(
            layout, torch.zeros(layout.parameter_count), settings.actor_learning_rate
        )
        self.set_actor_weights(actor_weights)

    def copy_actor_weights(self) -> Tensor:
        """Return a copy of the deterministic actor's weights."""
        parameters = self.actor.parameters
        return parameters[self._mean_indices] if self.is_stochastic else parameters.clone()

    def set_actor_weights(self, actor_weights: Tensor) -> None:
        """Replace the deterministic actor's weights. Those of the log std do not change.

        Args:
            actor_weights: In the layout of `deterministic_architecture`.
        """
        self.actor.parameters[self._mean_indices if self.is_stochastic else slice(None)] = actor_weights

    def sample_action_noise(
        self, rng: np.random.Generator, actor_count: int, step_count: int
    ) -> Float32Array:
        """Return exploration noise [actor, step, action].

        Args:
            rng: The source of randomness.
            actor_count: The number of independent sequences.
            step_count: The length of each sequence.
        """
        return rng.standard_normal((actor_count, step_count, self.architecture.action_dim), np.float32)

    def run_exploration_episodes(
        self,
        environment: TrainingEnvironment,
        scenarios: Scenarios,
        rng: np.random.Generator,
        candidates: Tensor,
    ) -> RolloutResult:
        """Run and record the episodes of other actors, with this learner's exploration noise.

        Args:
            environment: Where the episodes run.
            scenarios: Scenarios of `environment`.
            rng: The source of the noise.
            candidates: The weights of deterministic actors, [actor, weight].
        """
        population = self.actor.parameters.repeat(len(candidates), 1)
        population[:, self._mean_indices] = candidates
        noise = self.sample_action_noise(rng, len(population), environment.max_episode_steps)
        return environment.run_episodes(
            self.architecture, population, scenarios, noise, record_trajectories=True
        )

    def split_transitions(self, rows: Tensor) -> Transitions:
        """Return the fields of `rows`, with the rewards multiplied by `train.reward_scale`.

        Args:
            rows: Trajectories or replay samples, [..., step, column].
        """
        observations, actions, rewards, not_terminated, next_observations = rows.split_with_sizes(
            self._transition_widths, -1
        )
        scaled_rewards = rewards * self.settings.reward_scale
        return Transitions(observations, actions, scaled_rewards, not_terminated, next_observations)

    def compute_critic_bias(self, trajectory: Float32Array) -> float:
        """Return the estimated minus the true discounted return, over the first quarter of an episode.

        Args:
            trajectory: An episode of the deterministic actor.
        """
        transitions = self.split_transitions(torch.from_numpy(trajectory)[None])
        final_value = self.predict_values(transitions.next_observations[:, -1:])
        bootstrap_value = float(final_value * transitions.not_terminated[:, -1:])
        returns = compute_discounted_sums(transitions.rewards, self.settings.gamma, bootstrap_value)
        errors = self.predict_values(transitions.observations) - returns
        return float(errors[:, : len(trajectory) // 4 + 1].mean()) / self.settings.reward_scale

    @abstractmethod
    def predict_values(self, observations: Tensor) -> Tensor:
        """Return the critics' estimates of the deterministic actor's return, [1, batch, 1].

        Args:
            observations: Normalized, [1, batch, feature].
        """

    @abstractmethod
    def collect_rollouts(
        self, environment: TrainingEnvironment, rng: np.random.Generator
    ) -> CollectionResult:
        """Run this learner's own exploration episodes, and store their transitions.

        Args:
            environment: Where the episodes run.
            rng: The source of the scenarios and the noise.
        """

    @abstractmethod
    def store_transitions(self, trajectories: list[Float32Array]) -> None:
        """Store transitions for later updates, if the algorithm can use them.

        Args:
            trajectories: Episodes, which may be those of other actors.
        """

    @abstractmethod
    def run_updates(self, update_count: int) -> None:
        """Train on the stored transitions.

        Args:
            update_count: The number of minibatch updates.
        """
