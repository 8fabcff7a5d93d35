"""The search distribution of the evolution loop: sampling candidates and recombining the elites."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.jit import compile_kernel
from hil.train.normalization import Float32Array
from hil.train.state import Stateful

_MIN_ELITE_WEIGHT = 1e-8  # the paper's epsilon, which keeps the lowest elite's weight positive

# Sampling millions of normal variates would take as long as the rollouts. 16 random bits index this table.
_NORMAL_QUANTILES = (
    torch.special.ndtri((torch.arange(2**16, dtype=torch.float64) + 0.5) / 2**16).float().numpy()
)


@compile_kernel
def _perturb_mean(
    candidate: Float32Array,
    mean: Float32Array,
    sigma: np.float32,
    quantiles: Float32Array,
    quantile_indices: NDArray[np.uint16],
) -> None:
    for index in range(len(candidate)):
        candidate[index] = mean[index] + sigma * quantiles[quantile_indices[index]]


def compute_elite_count(elite_fraction: float, population_size: int) -> int:
    # Round first: in floating point, 0.14 * 50 is slightly above 7.
    return max(math.ceil(round(elite_fraction * population_size, 9)), 1)


def compute_rank_weights(rank_count: int) -> NDArray[np.float64]:
    """Return the logarithmically decreasing weights of CMA-ES, which sum to 1."""
    weights: NDArray[np.float64] = math.log(rank_count + 0.5) - np.log(np.arange(1, rank_count + 1))
    weights /= weights.sum()
    return weights


def compute_recombination_weights(
    fitness: NDArray[np.float64], settings: TrainSettings
) -> NDArray[np.float64]:
    """Return weights that sum to 1: positive for the elites, and 0 for the other candidates."""
    elite_indices = np.argsort(-fitness, kind="stable")[: compute_elite_count(settings.elite, len(fitness))]
    weights = np.zeros(len(fitness))
    if settings.mixing == "rank":
        weights[elite_indices] = compute_rank_weights(len(elite_indices))
    else:
        weights[elite_indices] = fitness[elite_indices] - fitness[elite_indices[-1]] + _MIN_ELITE_WEIGHT
    weights /= weights.sum()
    return weights


class GaussianSearch(Stateful):
    """The paper's isotropic Gaussian distribution."""

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"centre": "mean", "sigma": "sigma"}

    def __init__(self, settings: TrainSettings, mean: Tensor, sample_count: int) -> None:
        """The first `sample_count` candidates come from the distribution. The caller injects the others."""
        self.settings, self.mean, self.sample_count, self.sigma = settings, mean, sample_count, settings.sigma
        self._mirrored_count = sample_count // 2 if settings.mirrored else 0

    def sample_candidates(self, candidates: Tensor, rng: np.random.Generator) -> None:
        """Overwrite the first `sample_count` rows of `candidates`."""
        independent_count = self.sample_count - self._mirrored_count
        self._sample_independent_candidates(candidates[:independent_count], rng)
        torch.sub(
            2 * self.mean,
            candidates[: self._mirrored_count],
            out=candidates[independent_count : self.sample_count],
        )

    def _sample_independent_candidates(self, candidates: Tensor, rng: np.random.Generator) -> None:
        mean = self.mean.numpy()
        for candidate in candidates.numpy():
            quantile_indices = rng.bit_generator.random_raw(len(candidate) // 4 + 1).view(np.uint16)
            _perturb_mean(candidate, mean, np.float32(self.sigma), _NORMAL_QUANTILES, quantile_indices)

    def update_distribution(self, candidates: Tensor, fitness: NDArray[np.float64]) -> NDArray[np.float64]:
        """Move the mean to the weighted mean of the elites. Return each candidate's weight."""
        weights = compute_recombination_weights(fitness, self.settings)
        self._adapt_covariance(candidates, fitness, weights)
        torch.mv(candidates.T, torch.from_numpy(weights).float(), out=self.mean)
        self.sigma = max(self.sigma * self.settings.sigma_decay, self.settings.sigma_min)
        return weights

    def _adapt_covariance(
        self, candidates: Tensor, fitness: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> None:
        """Called before the mean moves. The isotropic distribution does not adapt."""
