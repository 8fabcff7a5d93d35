"""A training run in memory: it runs the iterations, records the history and selects the best actor."""

import math
from collections.abc import Mapping
from functools import cache
from statistics import fmean
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.errors import CheckFailed
from hil.train.actors import initialize_actor
from hil.train.checkpoint import BEST_ACTOR_KEY, BEST_ITERATION_KEY, BEST_SCORE_KEY, StateDict
from hil.train.environment import RolloutResult, TrainingEnvironment
from hil.train.learners.registry import build_actor_architecture, load_learner_class
from hil.train.loops import EvolutionLoop, GradientLoop
from hil.train.results import HistoryRow
from hil.train.state import Stateful

_COLUMNS_KEY = "columns"
_HISTORY_KEY = "history"


class Trainer(Stateful):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        "_rng": "_rng",
        "_generator": "_generator",
        "loop": "loop",
        BEST_ACTOR_KEY: "best_actor",
        BEST_SCORE_KEY: "best_score",
        BEST_ITERATION_KEY: "best_iteration",
        "reached_at": "threshold_iteration",
        "steps": "step_count",
        "seconds": "elapsed_seconds",
    }

    def __init__(self, settings: TrainSettings, environment: TrainingEnvironment) -> None:
        self.settings, self.environment = settings, environment
        self.architecture = build_actor_architecture(settings, environment.normalization)
        self._rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(0,)))
        self._generator = torch.Generator().manual_seed(settings.seed)
        self.best_actor = initialize_actor(self.architecture, settings.output_gain, self._generator)
        environment.apply_initial_controller(self.architecture, self.best_actor)
        learner_class = load_learner_class(settings.learner)
        learner = learner_class(settings, self.architecture, self.best_actor, self._generator)
        loop_class = EvolutionLoop if settings.uses_evolution else GradientLoop
        self.loop = loop_class(environment, learner, self._rng)
        self.best_score, self.best_iteration = -math.inf, 0
        self.threshold_iteration = 0  # in which the average first met train.threshold; 0 until then
        self.step_count, self.elapsed_seconds = 0, 0.0
        self.history: list[HistoryRow] = []

    @property
    def is_finished(self) -> bool:
        settings = self.settings
        return (
            len(self.history) >= settings.max_iterations
            or self.step_count >= (settings.steps or math.inf)
            or (settings.stop_at_threshold and self.threshold_iteration > 0)
        )

    def evaluate_actor(self, actor_weights: Tensor, record_trajectories: bool = False) -> RolloutResult:
        """Run a deterministic actor on the evaluation scenarios."""
        return self.environment.run_episodes(
            self.architecture,
            actor_weights[None],
            self.environment.evaluation_scenarios,
            record_trajectories=record_trajectories,
        )

    def run_iteration(self) -> HistoryRow:
        """Append a row to the history and return it. The caller measures the time and sets its `seconds`."""
        settings, environment, iteration = self.settings, self.environment, len(self.history) + 1
        validation_scenarios = environment.validation_scenarios

        @cache  # tensors hash by identity
        def compute_return(actor_weights: Tensor) -> float:
            return float(self.evaluate_actor(actor_weights).returns[0])

        def compute_score(actor_weights: Tensor) -> float:
            if validation_scenarios is None:
                return compute_return(actor_weights)
            rollout = environment.run_episodes(self.architecture, actor_weights[None], validation_scenarios)
            return float(rollout.fitness[0])

        if iteration == 1 and settings.starting_law:  # the result is never worse than the initial controller
            self.best_score = compute_score(self.best_actor)
        iteration_result, learner = self.loop.run_iteration(), self.loop.learner
        if not math.isfinite(learner.actor.parameters.sum()):
            raise CheckFailed(
                f"training diverged in iteration {iteration}: the actor's weights are not finite. "
                "Lower the learning rates, train.sigma or train.reward_scale"
            )
        self.step_count += iteration_result.step_count

        reported_return = iteration_result.training_return
        if reported_return is None or not environment.is_training_return_comparable:
            reported_return = compute_return(iteration_result.candidate_actor)
        row = self._append_history_row(reported_return)

        is_validation_due, score = iteration % settings.validate_every == 0 or self.is_finished, math.nan
        if is_validation_due or environment.can_evaluate_every_iteration:
            row["centre_return"] = compute_return(iteration_result.mean_actor)
        if is_validation_due:
            score = compute_score(iteration_result.candidate_actor)
            if score > self.best_score or settings.returned == "averaged":
                self.best_actor.copy_(iteration_result.candidate_actor)
                self.best_score, self.best_iteration = score, iteration
        if validation_scenarios is not None:
            row["validation"] = score
        row |= iteration_result.extra_columns
        if settings.record_bias:
            rollout = self.evaluate_actor(learner.copy_actor_weights(), record_trajectories=True)
            row["critic_bias"] = learner.compute_critic_bias(rollout.trajectories[0])
        return row

    def _append_history_row(self, reported_return: float) -> HistoryRow:
        """Append the columns common to all algorithms, and test the moving average against the threshold."""
        settings, iteration = self.settings, len(self.history) + 1
        previous_returns = [row["return"] for row in self.history[max(iteration - settings.window, 0) :]]
        average_return = fmean([*previous_returns, reported_return])
        self.history.append(
            {
                "iteration": iteration,
                "seconds": math.nan,
                "steps": self.step_count,
                "return": reported_return,
                "average": average_return,
                "centre_return": math.nan,
            }
        )
        is_threshold_met = settings.threshold is not None and average_return >= settings.threshold
        if is_threshold_met and not self.threshold_iteration and iteration >= settings.window:
            self.threshold_iteration = iteration
        return self.history[-1]

    def get_state_dict(self, prefix: str = "") -> StateDict:
        return super().get_state_dict(prefix) | {
            prefix + _COLUMNS_KEY: np.array(list(self.history[0]) if self.history else []),
            prefix + _HISTORY_KEY: np.array([list(row.values()) for row in self.history]),
        }

    def load_state_dict(self, state_dict: StateDict, prefix: str = "") -> None:
        super().load_state_dict(state_dict, prefix)
        column_names, rows = state_dict[prefix + _COLUMNS_KEY].tolist(), state_dict[prefix + _HISTORY_KEY]
        self.history = [dict(zip(column_names, row, strict=True)) for row in rows.tolist()]
