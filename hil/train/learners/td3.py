"""Twin delayed deep deterministic policy gradient."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.environment import Transitions
from hil.train.learners.off_policy import OffPolicyLearner
from hil.train.networks import Network
from hil.train.normalization import Float32Array


class Td3(OffPolicyLearner):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        **OffPolicyLearner.checkpoint_attributes,
        "target_actor": "target_actor",
    }

    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        super().__init__(settings, architecture, actor_weights, generator)
        self.target_actor = Network(architecture.layout, actor_weights.clone())
        self._first_critic = Network(self.critics.layout, self.critics.parameters, member_count=1)
        self._q_gradient = torch.full((1, settings.batch, 1), -1 / settings.batch)  # of the loss -mean(Q)

    def sample_action_noise(
        self, rng: np.random.Generator, actor_count: int, step_count: int
    ) -> Float32Array:
        td3_settings, noise = self.settings.td3, super().sample_action_noise(rng, actor_count, step_count)
        if td3_settings.noise == "ou":
            autocorrelation = 1 - td3_settings.noise_reversion
            noise[:, 1:] *= math.sqrt(1 - autocorrelation**2)  # makes the variance stationary
            for step in range(1, step_count):
                noise[:, step] += autocorrelation * noise[:, step - 1]
        return noise * np.float32(td3_settings.noise_scale)

    def update_networks(self, batch: Transitions) -> None:
        td3_settings, tau = self.settings.td3, self.settings.tau
        next_actions = self.architecture.squash_output(self.target_actor.forward(batch.next_observations))
        if td3_settings.smoothing:
            noise = torch.normal(0.0, td3_settings.smoothing, next_actions.shape, generator=self.generator)
            noise.clamp_(-td3_settings.smoothing_clip, td3_settings.smoothing_clip)
            next_actions.add_(noise).clamp_(-1.0, 1.0)
        self._update_critics(batch, next_actions)
        if self.update_count % td3_settings.delay == 0:
            self._update_actor(batch.observations)
            self.target_critics.parameters.lerp_(self.critics.parameters, tau)
            self.target_actor.parameters.lerp_(self.actor.parameters, tau)

    def _update_actor(self, observations: Tensor) -> None:
        """Take one step to maximize the first critic's mean Q-value."""
        raw_actions = self.actor.forward(observations)
        actions = self.architecture.squash_output(raw_actions)
        self._first_critic.forward(observations, actions)
        gradient = self._first_critic.compute_side_gradient(self._q_gradient)
        if self.architecture.is_clipped:
            # Clipping has no gradient outside the bounds. Pass it through where descent leads back inside.
            gradient *= (raw_actions - actions) * gradient >= 0
        else:
            gradient.addcmul_(gradient * actions, actions, value=-1)  # through tanh
        self.actor.backward_and_step(gradient)


LEARNER_CLASS = Td3
