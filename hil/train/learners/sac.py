"""Soft actor-critic, with a squashed Gaussian policy and automatic temperature tuning."""

import math
from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.environment import Transitions
from hil.train.learners.gaussian import DiagonalGaussian, build_distribution, compute_tanh_log_jacobian
from hil.train.learners.off_policy import OffPolicyLearner
from hil.train.networks import Adam


class Sac(OffPolicyLearner):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        **OffPolicyLearner.checkpoint_attributes,
        "log_temperature": "log_temperature",
        "_tuner": "_temperature_optimizer",
    }
    is_stochastic = True
    requires_tanh = True

    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        super().__init__(settings, architecture, actor_weights, generator)
        self.log_temperature = torch.tensor([math.log(settings.sac.temperature)])
        self._temperature_optimizer = Adam(self.log_temperature, settings.actor_learning_rate)

    def update_networks(self, batch: Transitions) -> None:
        sac_settings, temperature = self.settings.sac, math.exp(self.log_temperature.item())
        _, _, next_actions, next_log_probs = self._sample_actions(batch.next_observations)
        self._update_critics(batch, next_actions, next_log_probs.mul_(-temperature))
        entropy = self._update_actor(batch.observations, temperature)
        if sac_settings.tune_temperature:
            target_entropy = sac_settings.target_entropy * self.architecture.action_dim
            self._temperature_optimizer.gradient.fill_(entropy - target_entropy)
            self._temperature_optimizer.apply_gradient()
        self.target_critics.parameters.lerp_(self.critics.parameters, self.settings.tau)

    def _sample_actions(self, observations: Tensor) -> tuple[DiagonalGaussian, Tensor, Tensor, Tensor]:
        """Return the distribution, the samples' offsets from its mean, the actions and their log probs."""
        distribution = build_distribution(self.actor.forward(observations))
        noise = torch.randn(distribution.mean.shape, generator=self.generator)
        offsets = distribution.log_std.exp().mul_(noise)
        raw_actions = distribution.mean + offsets
        log_probs = distribution.compute_log_prob(noise).sub_(compute_tanh_log_jacobian(raw_actions))
        return distribution, offsets, raw_actions.tanh(), log_probs

    def _update_actor(self, observations: Tensor, temperature: float) -> float:
        """Take one step to minimize mean(temperature * log_prob - min Q). Return the entropy."""
        distribution, offsets, actions, log_probs = self._sample_actions(observations)
        q_values, sample_weight = self.critics.forward(observations, actions), 1 / observations.shape[1]
        min_q_indices = q_values.min(0, keepdim=True).indices
        q_gradient = torch.zeros_like(q_values).scatter_(0, min_q_indices, -sample_weight)
        gradient = self.critics.compute_side_gradient(q_gradient).sum(0, keepdim=True)
        gradient.addcmul_(gradient * actions, actions, value=-1)  # through tanh
        gradient.add_(actions, alpha=2 * temperature * sample_weight)  # of the log Jacobian
        log_std_gradient = offsets.mul_(gradient).sub_(temperature * sample_weight)
        self.actor.backward_and_step(distribution.compute_output_gradient(gradient, log_std_gradient))
        return -log_probs.mean().item()


LEARNER_CLASS = Sac
