import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hil.config.training import TrainSettings
from hil.train.cma_es import CmaEs
from hil.train.search import GaussianSearch, compute_elite_count, compute_recombination_weights


def sample_population(search, seed=0):
    candidates = search.mean.repeat(search.settings.population, 1)
    search.sample_candidates(candidates, np.random.default_rng(seed))
    return candidates


@given(
    fitness=st.lists(st.floats(-1e6, 1e6), min_size=4, max_size=40),
    elite_fraction=st.floats(0.01, 1),
    sigma=st.floats(1e-3, 1),
    mixing=st.sampled_from(["fitness", "rank"]),
    search_class=st.sampled_from([GaussianSearch, CmaEs]),
    seed=st.integers(0, 1000),
)
def test_recombination_is_convex_and_bounded_by_farthest_elite(
    fitness, elite_fraction, sigma, mixing, search_class, seed
):
    """Proposition 1 of the paper."""
    fitness = np.array(fitness)
    settings = TrainSettings(
        population=len(fitness), elite=elite_fraction, sigma=sigma, mixing=mixing, adaptation="full"
    )
    initial_mean = torch.linspace(-1, 1, 12)
    search = search_class(settings, initial_mean.clone(), len(fitness))
    candidates = sample_population(search, seed)

    weights = search.update_distribution(candidates, fitness)

    is_elite = weights > 0
    assert is_elite.sum() == compute_elite_count(elite_fraction, len(fitness))
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert fitness[is_elite].min() >= fitness[~is_elite].max(initial=-np.inf)
    assert search.mean.numpy() == pytest.approx(weights @ candidates.numpy(), abs=1e-5)
    max_elite_distance = (candidates[is_elite] - initial_mean).norm(dim=1).max()
    assert (search.mean - initial_mean).norm() <= max_elite_distance + 1e-5


def test_weights_are_proportional_to_fitness_above_lowest_elite():
    fitness = np.array([-5.0, 30.0, -70.0, 10.0, 0.0, -6.0])
    weights = compute_recombination_weights(fitness, TrainSettings(elite=0.5))
    assert weights == pytest.approx([0, 0.75, 0, 0.25, 0, 0], abs=1e-8)


@pytest.mark.parametrize(
    ("elite_fraction", "population_size", "expected_count"), [(0.5, 35, 18), (0.1, 35, 4), (0.14, 50, 7)]
)
def test_elite_count_rounds_up(elite_fraction, population_size, expected_count):
    assert compute_elite_count(elite_fraction, population_size) == expected_count


def test_candidates_are_independent_gaussians_around_mean():
    candidates = sample_population(GaussianSearch(TrainSettings(), torch.full((3001,), 2.0), 35)).numpy()
    assert stats.kstest(candidates.ravel(), stats.norm(2.0, 0.005).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(candidates) - np.eye(35)).max() < 0.1


def test_mirrored_sampling_produces_antithetic_pairs():
    search = GaussianSearch(TrainSettings(population=6, mirrored=True), torch.ones(8), 5)
    perturbations = sample_population(search) - 1
    assert perturbations[:2].numpy() == pytest.approx(-perturbations[3:5].numpy(), abs=1e-6)
    assert perturbations[:5].abs().sum(1).min() > 0 and not perturbations[5].any()


def test_sigma_decays_to_sigma_min():
    search = GaussianSearch(TrainSettings(sigma=1, sigma_decay=0.5, sigma_min=0.2), torch.zeros(2), 35)
    sigmas = []
    for _ in range(3):
        search.update_distribution(sample_population(search), np.arange(35.0))
        sigmas.append(search.sigma)
    assert sigmas == [0.5, 0.25, 0.2]


@pytest.mark.parametrize(
    ("adaptation", "is_mirrored"), [("full", False), ("full", True), ("diagonal", False)]
)
def test_cma_es_minimizes_ill_conditioned_quadratic_with_injected_outlier(adaptation, is_mirrored):
    settings = TrainSettings(
        population=17, sigma=0.5, mixing="rank", adaptation=adaptation, mirrored=is_mirrored
    )
    rotation = stats.ortho_group.rvs(8, random_state=0) if adaptation == "full" else np.eye(8)
    transform = rotation * np.logspace(0, 2, 8)
    search = CmaEs(settings, torch.ones(8), 16)
    for generation in range(250):
        candidates = sample_population(search, generation)
        candidates[-1] += 100
        search.update_distribution(candidates, -np.square(candidates.numpy() @ transform).sum(1))
    assert search.mean.norm() < 1e-3


def test_cma_es_stays_finite_under_constant_fitness():
    search = CmaEs(TrainSettings(population=8, adaptation="full", adaptation_rate=50), torch.ones(3), 8)
    for generation in range(500):
        search.update_distribution(sample_population(search, generation), np.zeros(8))
    assert sample_population(search).isfinite().all()
