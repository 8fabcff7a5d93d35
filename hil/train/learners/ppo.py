"""Proximal policy optimization. Squashing the action is treated as part of the environment."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.environment import TrainingEnvironment
from hil.train.learners.base import CollectionResult, Learner, compute_discounted_sums
from hil.train.learners.gaussian import build_distribution
from hil.train.networks import NetworkLayout, TrainableNetwork, initialize_weights
from hil.train.normalization import Float32Array


class RolloutSamples(NamedTuple):
    """Each field is [1, step, width]."""

    observations: Tensor
    raw_actions: Tensor  # before squashing
    log_probs: Tensor  # under the policy that collected them
    advantages: Tensor
    value_targets: Tensor


class Ppo(Learner):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"actor": "actor", "critic": "critic"}
    is_stochastic = True
    is_on_policy = True

    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        super().__init__(settings, architecture, actor_weights, generator)
        self.actor.optimizer.learning_rate = settings.ppo.learning_rate
        *_, output_bias, _ = self.architecture.layout.split_parameters(self.actor.parameters)
        output_bias[..., architecture.action_dim :] = math.log(settings.ppo.spread)
        critic_layout = NetworkLayout((architecture.observation_dim, *settings.critic_hidden, 1))
        self.critic = TrainableNetwork(
            critic_layout, initialize_weights(critic_layout, generator), settings.critic_learning_rate
        )
        self._rollout_buffer: list[Tensor] = []  # the fields of `RolloutSamples`

    def predict_values(self, observations: Tensor) -> Tensor:
        return self.critic.forward(observations)

    def collect_rollouts(
        self, environment: TrainingEnvironment, rng: np.random.Generator
    ) -> CollectionResult:
        ppo_settings, population = self.settings.ppo, self.actor.parameters[None]
        returns, episodes, step_count = [], [], 0
        while step_count < ppo_settings.round_steps:
            noise = self.sample_action_noise(rng, 1, environment.max_episode_steps)
            scenarios = environment.sample_scenarios(rng, 1)
            rollout = environment.run_episodes(
                self.architecture, population, scenarios, noise, record_trajectories=True
            )
            episode_noise = torch.from_numpy(noise[:, : rollout.step_count])
            episodes.append(self._build_rollout_samples(rollout.trajectories[0], episode_noise))
            returns.append(rollout.returns[0])
            step_count += rollout.step_count
        self._rollout_buffer = [torch.cat(field, 1) for field in zip(*episodes, strict=True)]
        update_count = ppo_settings.epochs * max(step_count // ppo_settings.batch, 1)
        return CollectionResult(float(np.mean(returns)), step_count, update_count)

    def _build_rollout_samples(self, trajectory: Float32Array, noise: Tensor) -> RolloutSamples:
        """Apply generalized advantage estimation to one episode."""
        transitions, gamma = self.split_transitions(torch.from_numpy(trajectory)[None]), self.settings.gamma
        observations = transitions.observations
        distribution = build_distribution(self.actor.forward(observations))
        values = self.predict_values(torch.cat([observations, transitions.next_observations[:, -1:]], 1))
        td_errors = transitions.rewards + gamma * transitions.not_terminated * values[:, 1:] - values[:, :-1]
        advantages = compute_discounted_sums(td_errors, gamma * self.settings.ppo.gae_lambda)
        raw_actions = distribution.mean + distribution.log_std.exp() * noise
        log_probs = distribution.compute_log_prob(noise)
        return RolloutSamples(observations, raw_actions, log_probs, advantages, advantages + values[:, :-1])

    def store_transitions(self, trajectories: list[Float32Array]) -> None:
        """Discard them: an on-policy learner cannot use the episodes of other actors."""

    def run_updates(self, update_count: int) -> None:
        for batch in islice(self._generate_minibatches(), update_count):
            self.critic.fit_targets(batch.observations, None, batch.value_targets)
            self._update_actor(batch.observations, batch.raw_actions, batch.log_probs, batch.advantages)

    def _generate_minibatches(self) -> Iterator[RolloutSamples]:
        """Yield minibatches without end, reshuffling the rollout buffer for each epoch."""
        step_count = self._rollout_buffer[0].shape[1]
        batch_count = max(step_count // self.settings.ppo.batch, 1)
        while True:
            permutation = torch.randperm(step_count, generator=self.generator)
            fields = (field[:, permutation].tensor_split(batch_count, 1) for field in self._rollout_buffer)
            yield from map(RolloutSamples._make, zip(*fields, strict=True))

    def _update_actor(
        self, observations: Tensor, raw_actions: Tensor, old_log_probs: Tensor, advantages: Tensor
    ) -> None:
        """Take one step to maximize the clipped surrogate objective plus the entropy bonus."""
        ppo_settings, sample_weight = self.settings.ppo, 1 / observations.shape[1]
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        distribution = build_distribution(self.actor.forward(observations))
        inverse_std = distribution.log_std.neg().exp_()
        noise = (raw_actions - distribution.mean).mul_(inverse_std)
        ratio = distribution.compute_log_prob(noise).sub_(old_log_probs).clamp_(max=10.0).exp_()
        is_unclipped = (ratio - 1).mul_(advantages.sign()) < ppo_settings.clip
        log_prob_gradient = ratio.mul_(advantages).mul_(is_unclipped).mul_(-sample_weight)
        log_std_gradient = (
            (noise * noise - 1).mul_(log_prob_gradient).sub_(ppo_settings.entropy * sample_weight)
        )
        mean_gradient = noise.mul_(inverse_std).mul_(log_prob_gradient)
        self.actor.backward_and_step(distribution.compute_output_gradient(mean_gradient, log_std_gradient))


LEARNER_CLASS = Ppo
