"""The replay buffer, critics and update schedule that the off-policy learners share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.environment import TrainingEnvironment, Transitions
from hil.train.learners.base import CollectionResult, Learner
from hil.train.networks import Network, NetworkLayout, TrainableNetwork, initialize_weights
from hil.train.normalization import Float32Array
from hil.train.replay_buffer import ReplayBuffer

_PREFETCH_ROW_COUNT = 8192


class OffPolicyLearner(Learner):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        "actor": "actor",
        "critics": "critics",
        "target_critics": "target_critics",
        "replay": "replay_buffer",
        "updates": "update_count",
        "_owed": "_pending_updates",
    }

    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        super().__init__(settings, architecture, actor_weights, generator)
        critic_layout = NetworkLayout(
            (architecture.observation_dim, *settings.critic_hidden, 1),
            side_width=architecture.action_dim,
            side_layer_index=int(settings.separate_paths and len(settings.critic_hidden) > 1),
        )
        critic_weights = initialize_weights(critic_layout, generator, settings.critics)
        self.critics = TrainableNetwork(critic_layout, critic_weights, settings.critic_learning_rate)
        self.target_critics = Network(critic_layout, critic_weights.clone())
        self.replay_buffer = ReplayBuffer(settings.replay, sum(self._transition_widths))
        self.update_count = 0
        self._pending_updates = 0.0  # the fraction of an update that carries over to the next episode

    def predict_values(self, observations: Tensor) -> Tensor:
        means = self.actor.forward(observations)[..., : self.architecture.action_dim]
        actions = self.architecture.squash_output(means)
        return self.critics.forward(observations, actions).amin(0, keepdim=True)

    def collect_rollouts(
        self, environment: TrainingEnvironment, rng: np.random.Generator
    ) -> CollectionResult:
        settings, max_steps = self.settings, environment.max_episode_steps
        scenarios = environment.sample_scenarios(rng, 1)
        if self.replay_buffer.insertion_count < settings.warmup_steps:
            # With zero weights, a deterministic actor's action is its noise.
            architecture = self.deterministic_architecture
            population = torch.zeros(1, architecture.layout.parameter_count)
            noise = rng.uniform(-1, 1, (1, max_steps, architecture.action_dim)).astype(np.float32)
        else:
            architecture, population = self.architecture, self.actor.parameters[None]
            noise = self.sample_action_noise(rng, 1, max_steps)
        rollout = environment.run_episodes(
            architecture, population, scenarios, noise, record_trajectories=True
        )
        self.store_transitions(rollout.trajectories)
        steps_since_warmup = max(self.replay_buffer.insertion_count - settings.warmup_steps, 0)
        learning_step_count = min(rollout.step_count, steps_since_warmup)
        update_count, self._pending_updates = divmod(
            self._pending_updates + learning_step_count * settings.updates_per_step, 1.0
        )
        return CollectionResult(float(rollout.returns[0]), rollout.step_count, int(update_count))

    def store_transitions(self, trajectories: list[Float32Array]) -> None:
        for trajectory in trajectories:
            self.replay_buffer.add_transitions(trajectory)

    def run_updates(self, update_count: int) -> None:
        for batch in self._sample_batches(update_count if len(self.replay_buffer) else 0):
            self.update_count += 1
            self.update_networks(batch)

    def _sample_batches(self, batch_count: int) -> Iterator[Transitions]:
        """Sample many batches per call to the buffer, which costs little more than sampling one."""
        batch_size = self.settings.batch
        max_chunk_length = max(_PREFETCH_ROW_COUNT // batch_size, 1)
        for start_index in range(0, batch_count, max_chunk_length):
            chunk_length = min(max_chunk_length, batch_count - start_index)
            rows = self.replay_buffer.sample_transitions(chunk_length * batch_size, self.generator)
            chunk = self.split_transitions(rows.view(chunk_length, 1, batch_size, -1))
            fields = (field.contiguous().unbind() for field in chunk)
            yield from map(Transitions._make, zip(*fields, strict=True))

    def _update_critics(
        self, batch: Transitions, next_actions: Tensor, entropy_bonus: Tensor | None = None
    ) -> None:
        """Take one step towards the clipped double-Q target. `entropy_bonus` is added to the next values."""
        next_q_values = self.target_critics.forward(batch.next_observations, next_actions).amin(
            0, keepdim=True
        )
        if entropy_bonus is not None:
            next_q_values += entropy_bonus
        target_q_values = torch.addcmul(
            batch.rewards, batch.not_terminated, next_q_values, value=self.settings.gamma
        )
        self.critics.fit_targets(batch.observations, batch.actions, target_q_values)

    @abstractmethod
    def update_networks(self, batch: Transitions) -> None:
        """Perform one gradient update.

        Args:
            batch: A sample from the replay buffer, with fields of shape [1, train.batch, width].
        """
