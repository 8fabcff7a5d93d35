"""The diagonal Gaussian that a stochastic actor outputs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from hil.train.compiled_actor import LOG_STD_MAX, LOG_STD_MIN

_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


class DiagonalGaussian(NamedTuple):
    mean: Tensor
    log_std: Tensor
    unclamped_log_std: Tensor

    def compute_log_prob(self, noise: Tensor) -> Tensor:
        """Return the log density at mean + std * `noise`."""
        log_prob_terms = torch.addcmul(self.log_std, noise, noise, value=0.5).add_(_LOG_SQRT_TWO_PI)
        return log_prob_terms.sum(-1, keepdim=True).neg_()

    def compute_output_gradient(self, mean_gradient: Tensor, log_std_gradient: Tensor) -> Tensor:
        """Backpropagate a loss's gradients to the actor's outputs."""
        return torch.cat([mean_gradient, log_std_gradient * (self.log_std == self.unclamped_log_std)], -1)


def build_distribution(actor_outputs: Tensor) -> DiagonalGaussian:
    mean, unclamped_log_std = actor_outputs.chunk(2, -1)
    return DiagonalGaussian(mean, unclamped_log_std.clamp(LOG_STD_MIN, LOG_STD_MAX), unclamped_log_std)


def compute_tanh_log_jacobian(raw_actions: Tensor) -> Tensor:
    """Return the sum of log(1 - tanh(raw_actions)^2), in a form that stays finite where tanh rounds to 1."""
    log_prob_terms = (
        softplus(raw_actions, beta=-2.0).mul_(4.0).sub_(raw_actions, alpha=2.0).add_(2 * math.log(2))
    )
    return log_prob_terms.sum(-1, keepdim=True)
