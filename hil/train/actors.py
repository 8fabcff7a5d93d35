"""An actor's architecture, its initial weights and its reference forward pass."""

from typing import NamedTuple

import torch
from torch import Tensor

from hil.train.networks import Network, NetworkLayout, initialize_weights
from hil.train.normalization import Float32Array, Normalization


class ActorArchitecture(NamedTuple):
    layout: NetworkLayout
    is_clipped: bool  # the output is clipped instead of passing through tanh
    is_stochastic: bool = False  # the first half of the outputs is the mean, the second the log std

    @property
    def observation_dim(self) -> int:
        return self.layout.widths[0]

    @property
    def action_dim(self) -> int:
        return self.layout.widths[-1] // (1 + self.is_stochastic)

    def add_log_std_outputs(self) -> ActorArchitecture:
        """Return the stochastic variant of this deterministic architecture."""
        widths = (*self.layout.widths[:-1], 2 * self.action_dim)
        return ActorArchitecture(self.layout._replace(widths=widths), self.is_clipped, is_stochastic=True)

    def compute_mean_indices(self) -> Tensor:
        """Return the indices of the weights that determine the mean, in a deterministic actor's order."""
        blocks = self.layout.split_parameters(torch.arange(self.layout.parameter_count))
        blocks[-3:] = [block[..., : self.action_dim] for block in blocks[-3:]]
        return torch.cat([block.flatten() for block in blocks])

    def squash_output(self, output: Tensor) -> Tensor:
        return output.clamp(-1.0, 1.0) if self.is_clipped else output.tanh()


def initialize_actor(
    architecture: ActorArchitecture, output_gain: float, generator: torch.Generator
) -> Tensor:
    """Return random weights. The output layer's are multiplied by `output_gain`; its bias and skip are 0."""
    actor_weights = initialize_weights(architecture.layout, generator)
    *_, output_weights, output_bias, skip_weights = architecture.layout.split_parameters(actor_weights)
    output_weights *= output_gain
    output_bias.zero_()
    skip_weights.zero_()
    return actor_weights


def predict_actions(
    architecture: ActorArchitecture,
    normalization: Normalization,
    actor_weights: Tensor,
    observations: Float32Array,
) -> Float32Array:
    """Return deterministic actions in the environment's units: the reference for rollouts and exports."""
    inputs = (observations - normalization.observation_offset) * normalization.observation_scale
    outputs = Network(architecture.layout, actor_weights).forward(torch.from_numpy(inputs)[None])
    normalized_actions = architecture.squash_output(outputs)[0].numpy()
    actions: Float32Array = normalization.action_offset + normalization.action_scale * normalized_actions
    return actions
