"""One training iteration: of a gradient-only learner, or of evolution combined with any learner."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hil.train.cma_es import CmaEs
from hil.train.environment import RolloutResult, Scenarios, TrainingEnvironment
from hil.train.learners.base import Learner
from hil.train.search import GaussianSearch
from hil.train.state import Stateful


class IterationResult(NamedTuple):
    candidate_actor: Tensor  # may become the best actor
    mean_actor: Tensor  # the mean of the search distribution, or the learner's deterministic actor
    training_return: float | None  # of `candidate_actor`, if it ran an episode in this iteration
    step_count: int
    extra_columns: dict[str, float]  # of the history


class GradientLoop(Stateful):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"learner": "learner"}

    def __init__(self, environment: TrainingEnvironment, learner: Learner, rng: np.random.Generator) -> None:
        self._environment, self.learner, self._rng = environment, learner, rng

    def run_iteration(self) -> IterationResult:
        mean_return, step_count, update_count = self.learner.collect_rollouts(self._environment, self._rng)
        self.learner.run_updates(update_count)
        actor_weights = self.learner.copy_actor_weights()
        return IterationResult(actor_weights, actor_weights, mean_return, step_count, extra_columns={})


class EvolutionLoop(Stateful):
    """The candidates are the samples, then the mean (with `train.keep_centre`), then the gradient actor."""

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"learner": "learner", "search": "search"}

    def __init__(self, environment: TrainingEnvironment, learner: Learner, rng: np.random.Generator) -> None:
        self._environment, self.learner, self._rng = environment, learner, rng
        settings, mean = learner.settings, learner.copy_actor_weights()
        sample_count = settings.population - settings.keep_centre - (settings.updates > 0)
        search_class = GaussianSearch if settings.adaptation == "none" else CmaEs
        self.search = search_class(settings, mean, sample_count)
        self._candidates = torch.empty(settings.population, len(mean))

    def run_iteration(self) -> IterationResult:
        learner, search, candidates = self.learner, self.search, self._candidates
        settings = learner.settings
        scenarios, step_count = self._environment.sample_scenarios(self._rng, settings.cases), 0
        search.sample_candidates(candidates, self._rng)
        candidates[search.sample_count :] = search.mean
        rollouts = [self._evaluate_candidates(candidates[:-1] if settings.updates else candidates, scenarios)]
        if settings.updates:
            learner.set_actor_weights(search.mean)
            if learner.is_on_policy:
                _, step_count, _ = learner.collect_rollouts(self._environment, self._rng)
            learner.run_updates(settings.updates)
            candidates[-1] = learner.copy_actor_weights()
            rollouts.append(self._evaluate_candidates(candidates[-1:], scenarios))

        fitness, sigma = np.concatenate([rollout.fitness for rollout in rollouts]), search.sigma
        weights = search.update_distribution(candidates, fitness)
        step_count += sum(rollout.step_count for rollout in rollouts)
        extra_columns = {"sigma": sigma, "gradient_weight": float(weights[-1]) if settings.updates else 0.0}
        if settings.returned != "best":
            return IterationResult(search.mean, search.mean, None, step_count, extra_columns)
        best_index = int(fitness.argmax())
        best_return = float(np.concatenate([rollout.returns for rollout in rollouts])[best_index])
        return IterationResult(candidates[best_index], search.mean, best_return, step_count, extra_columns)

    def _evaluate_candidates(self, candidates: Tensor, scenarios: Scenarios) -> RolloutResult:
        learner, settings = self.learner, self.learner.settings
        if settings.noisy_candidates:
            rollout = learner.run_exploration_episodes(self._environment, scenarios, self._rng, candidates)
        else:
            needs_transitions = settings.updates > 0 and not learner.is_on_policy
            rollout = self._environment.run_episodes(
                learner.deterministic_architecture,
                candidates,
                scenarios,
                record_trajectories=needs_transitions,
            )
        learner.store_transitions(rollout.trajectories)
        return rollout
