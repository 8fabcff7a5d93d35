"""A Gymnasium environment as a `TrainingEnvironment`."""

import numpy as np
from torch import Tensor

from hil.config.training import TrainSettings
from hil.errors import BadInput
from hil.train.actors import ActorArchitecture
from hil.train.compiled_actor import ActorWorkspace, allocate_workspace, compute_single_action
from hil.train.environment import RolloutResult
from hil.train.gym_adapter import GymAdapter
from hil.train.gym_spaces import build_normalization
from hil.train.memory_limits import check_memory_limits
from hil.train.normalization import Float32Array

_FIRST_EVALUATION_SEED = 2**32  # training seeds are below it


class GymEnvironment:
    """A scenario is the seed of a reset, so no episode depends on an earlier one."""

    validation_scenarios = None
    is_training_return_comparable = True
    can_evaluate_every_iteration = False

    def __init__(self, environment_id: str, settings: TrainSettings) -> None:
        if settings.randomise:
            raise BadInput(
                "train.randomise = true applies to the simulated rig, not to a Gymnasium environment: "
                "with --env, omit --config or start your file with `extends: gym`"
            )
        self._adapter = adapter = GymAdapter(environment_id, settings.seed)
        self.normalization = build_normalization(
            adapter.observation_space, adapter.action_space, settings.normalise
        )
        self.observation_layout = adapter.observation_layout
        self.max_episode_steps = adapter.max_episode_steps
        self.evaluation_scenarios = [
            _FIRST_EVALUATION_SEED + index for index in range(settings.validation_cases)
        ]
        check_memory_limits(settings, self.normalization, self.max_episode_steps)

    def sample_scenarios(self, rng: np.random.Generator, scenario_count: int) -> list[int]:
        seeds: list[int] = rng.integers(_FIRST_EVALUATION_SEED, size=scenario_count).tolist()
        return seeds

    def run_episodes(
        self,
        architecture: ActorArchitecture,
        population: Tensor,
        scenarios: list[int],
        noise: Float32Array | None = None,
        record_trajectories: bool = False,
    ) -> RolloutResult:
        actor_count = len(population)
        if noise is None:
            noise = np.zeros((actor_count, self.max_episode_steps, architecture.action_dim), np.float32)
        workspace = allocate_workspace(architecture)
        # Numba imports optional modules as it loads the kernel, which must not happen within `activate`.
        compute_single_action(workspace, population[0].numpy(), workspace.inputs, noise[0, 0], True)
        returns, step_count, trajectories = np.zeros(actor_count), 0, []
        with self._adapter.activate():
            for actor_index, actor_weights in enumerate(population.numpy()):
                for scenario_index, seed in enumerate(scenarios):
                    episode_return, trajectory = self._run_episode(
                        workspace, actor_weights, seed, noise[actor_index]
                    )
                    returns[actor_index] += episode_return / len(scenarios)
                    step_count += len(trajectory)
                    if record_trajectories and scenario_index == actor_index % len(scenarios):
                        trajectories.append(trajectory)
        return RolloutResult(returns, returns, np.zeros(actor_count, np.int64), step_count, trajectories)

    def _run_episode(
        self, workspace: ActorWorkspace, actor_weights: Float32Array, seed: int, noise: Float32Array
    ) -> tuple[float, Float32Array]:
        """Return the episode's return and trajectory."""
        observation_offset, observation_scale, action_offset, action_scale = self.normalization
        adapter, max_steps, episode_return = self._adapter, self.max_episode_steps, 0.0
        observations = np.empty((max_steps + 1, len(observation_offset)), np.float32)
        step_columns = np.empty((max_steps, len(action_offset) + 2), np.float32)
        observations[0] = (adapter.reset(seed) - observation_offset) * observation_scale
        for step in range(max_steps):
            compute_single_action(workspace, actor_weights, observations[step], noise[step], step == 0)
            action = action_offset + action_scale * workspace.actions
            observation, reward, is_terminated, is_truncated = adapter.step(action)
            observations[step + 1] = (observation - observation_offset) * observation_scale
            step_columns[step, :-2] = workspace.actions
            step_columns[step, -2], step_columns[step, -1] = reward, not is_terminated
            episode_return += reward
            if is_terminated or is_truncated:
                break
        trajectory = np.hstack(
            [observations[: step + 1], step_columns[: step + 1], observations[1 : step + 2]]
        )
        return episode_return, trajectory

    def apply_initial_controller(self, architecture: ActorArchitecture, actor_weights: Tensor) -> None:
        """Do nothing: only the rig has an initial controller."""

    def close(self) -> None:
        self._adapter.close()
