"""A search distribution with the step-size and covariance adaptation of CMA-ES."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.search import GaussianSearch, compute_elite_count, compute_rank_weights

_MAX_CONDITION_NUMBER = 1e12
_MAX_SIGMA_RATIO = 1e6  # to its initial value, in both directions, so that a flat fitness cannot overflow it


class CmaEs(GaussianSearch):
    """The covariance is eigenvectors @ diag(axis_lengths^2) @ eigenvectors.T.

    A diagonal covariance is stored as a vector, with empty eigenvectors.
    """

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        **GaussianSearch.checkpoint_attributes,
        "covariance": "covariance",
        "_axes": "_eigenvectors",
        "_lengths": "_axis_lengths",
        "_sigma_path": "_sigma_path",
        "_shape_path": "_covariance_path",
        "_generation": "_generation",
    }

    def __init__(self, settings: TrainSettings, mean: Tensor, sample_count: int) -> None:
        super().__init__(settings, mean, sample_count)
        dimension, self._uses_full_covariance = len(mean), settings.adaptation == "full"
        self._axis_lengths = torch.ones(dimension, dtype=torch.float64)
        self._eigenvectors = torch.eye(dimension if self._uses_full_covariance else 0, dtype=torch.float64)
        self.covariance = (self._eigenvectors if self._uses_full_covariance else self._axis_lengths).clone()
        self._sigma_path, self._covariance_path = torch.zeros(2, dimension, dtype=torch.float64)
        self._generation = 0

        elite_count = compute_elite_count(settings.elite, settings.population)
        mu_eff = 1 / float(np.sum(compute_rank_weights(elite_count) ** 2))  # effective selection mass
        learning_rate_scale = settings.adaptation_rate * (
            1 if self._uses_full_covariance else (dimension + 2) / 3
        )
        self._sigma_path_rate = (mu_eff + 2) / (dimension + mu_eff + 5)
        self._sigma_damping = (
            1 + self._sigma_path_rate + 2 * max(0.0, math.sqrt((mu_eff - 1) / (dimension + 1)) - 1)
        )
        self._covariance_path_rate = (4 + mu_eff / dimension) / (dimension + 4 + 2 * mu_eff / dimension)
        self._rank_one_rate = min(learning_rate_scale * 2 / ((dimension + 1.3) ** 2 + mu_eff), 0.25)
        self._rank_mu_rate = min(
            learning_rate_scale * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((dimension + 2) ** 2 + mu_eff), 0.5
        )
        total_rate = self._rank_one_rate + self._rank_mu_rate
        self._decomposition_interval = (
            max(int(1 / (2 * dimension * total_rate)), 1) if self._uses_full_covariance else 1
        )
        self._expected_normal_norm = math.sqrt(dimension) * (
            1 - 1 / (4 * dimension) + 1 / (21 * dimension**2)
        )
        # Active CMA: the worst candidates reduce the variance in their directions. Not with mirrored
        # sampling, where each would only cancel the elite that it mirrors.
        negative_weight_sum = min(
            1 + self._rank_one_rate / self._rank_mu_rate, (1 - total_rate) / (dimension * self._rank_mu_rate)
        )
        self._negative_weights = compute_rank_weights(max(sample_count - elite_count, 1)) * (
            0.0 if settings.mirrored else negative_weight_sum
        )

    def _sample_independent_candidates(self, candidates: Tensor, rng: np.random.Generator) -> None:
        offsets = torch.from_numpy(rng.standard_normal(candidates.shape)) * (self.sigma * self._axis_lengths)
        candidates.copy_(
            self.mean + (offsets @ self._eigenvectors.T if self._uses_full_covariance else offsets)
        )

    def _adapt_covariance(
        self, candidates: Tensor, fitness: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> None:
        dimension = len(self.mean)
        self._generation += 1
        steps = (candidates - self.mean).double() / self.sigma
        whitened_steps = (
            steps @ self._eigenvectors if self._uses_full_covariance else steps
        ) / self._axis_lengths
        squared_norms = whitened_steps.square().sum(1).numpy().clip(min=1e-30)
        # The gradient actor can be arbitrarily far away. Clip its step to the norm of a sampled one.
        clip_factors = np.minimum((math.sqrt(dimension) + 2) / np.sqrt(squared_norms), 1.0)

        path_weights = torch.from_numpy(
            weights * clip_factors / self._compute_random_selection_std(weights, squared_norms)
        )
        whitened_mean_step = path_weights @ whitened_steps
        if self._uses_full_covariance:
            whitened_mean_step = self._eigenvectors @ whitened_mean_step
        _update_evolution_path(self._sigma_path, whitened_mean_step, self._sigma_path_rate)
        bias_correction = math.sqrt(1 - (1 - self._sigma_path_rate) ** (2 * self._generation))
        path_norm_ratio = float(self._sigma_path.norm()) / self._expected_normal_norm / bias_correction
        is_path_short = path_norm_ratio < 1.4 + 2 / (dimension + 1)
        _update_evolution_path(
            self._covariance_path, (path_weights @ steps) * is_path_short, self._covariance_path_rate
        )

        rank_mu_weights = weights * clip_factors**2
        worst_indices = np.argsort(fitness[: self.sample_count], kind="stable")[: len(self._negative_weights)]
        rank_mu_weights[worst_indices] -= (
            self._negative_weights * dimension / np.maximum(squared_norms[worst_indices], 1.0)
        )
        self._update_covariance(steps, rank_mu_weights)
        if self._generation % self._decomposition_interval == 0:
            self._decompose_covariance()

        log_sigma_step = min(self._sigma_path_rate / self._sigma_damping * (path_norm_ratio - 1), 1.0)
        sigma, initial_sigma = self.sigma * math.exp(log_sigma_step), self.settings.sigma
        self.sigma = min(max(sigma, initial_sigma / _MAX_SIGMA_RATIO), initial_sigma * _MAX_SIGMA_RATIO)

    def _compute_random_selection_std(
        self, weights: NDArray[np.float64], squared_norms: NDArray[np.float64]
    ) -> float:
        """Return the std of the mean's step under random fitness.

        Mirrored pairs cancel, and a candidate at the mean contributes nothing.
        """
        net_weights = weights * (squared_norms > 1e-20)
        mirrored_rows = slice(self.sample_count - self._mirrored_count, self.sample_count)
        net_weights[: self._mirrored_count] -= net_weights[mirrored_rows]
        net_weights[mirrored_rows] = 0.0
        return max(math.sqrt(net_weights @ net_weights), 1e-3)

    def _update_covariance(self, steps: Tensor, rank_mu_weights: NDArray[np.float64]) -> None:
        """Apply the rank-mu and rank-one updates."""
        weighted_steps = steps * torch.from_numpy(self._rank_mu_rate * rank_mu_weights)[:, None]
        evolution_path = self._covariance_path
        self.covariance *= 1 - self._rank_one_rate - self._rank_mu_rate * (1 - self._negative_weights.sum())
        if self._uses_full_covariance:
            self.covariance.addmm_(weighted_steps.T, steps)
            self.covariance.addr_(evolution_path, evolution_path, alpha=self._rank_one_rate)
        else:
            self.covariance.add_((weighted_steps * steps).sum(0))
            self.covariance.addcmul_(evolution_path, evolution_path, value=self._rank_one_rate)

    def _decompose_covariance(self) -> None:
        """Update the eigendecomposition, and move the covariance's overall scale into sigma."""
        eigenvalues = self.covariance
        if self._uses_full_covariance:
            eigenvalues, eigenvectors = torch.linalg.eigh(self.covariance)
            self._eigenvectors.copy_(eigenvectors)
        mean_variance = float(eigenvalues.mean())
        self._axis_lengths.copy_((eigenvalues / mean_variance).clamp(min=1 / _MAX_CONDITION_NUMBER).sqrt())
        self.covariance /= mean_variance
        self._covariance_path /= math.sqrt(mean_variance)
        self.sigma *= math.sqrt(mean_variance)


def _update_evolution_path(evolution_path: Tensor, step: Tensor, learning_rate: float) -> None:
    """Add `step` to an exponentially weighted sum that preserves the variance of its terms."""
    evolution_path.mul_(1 - learning_rate).add_(step, alpha=math.sqrt(learning_rate * (2 - learning_rate)))
