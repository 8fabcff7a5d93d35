"""Complete episodes on the simulator, compiled from the same functions that the runtime calls."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil import numeric
from hil.control import observation as control_observation
from hil.control import step as control_step
from hil.control.observation import Observation
from hil.safety import envelope
from hil.safety import filter as safety_filter
from hil.sim import episode, plant, sensor
from hil.sim import reward as sim_reward
from hil.sim import scenarios as sim_scenarios
from hil.sim.episode import SimulationParameters, reset_episode, step_episode
from hil.sim.scenarios import ScenarioBatch, get_exogenous_input, get_scenario
from hil.train import compiled_actor, jit, normalization, reward_shaping
from hil.train.compiled_actor import ActorWorkspace, compute_action, reset_affine_cache
from hil.train.jit import compile_kernel, compute_cache_key, register_subroutine
from hil.train.normalization import Float32Array, Normalization
from hil.train.reward_shaping import (
    ShapingParameters,
    compute_skipped_tick_cost,
    compute_steady_state_cost,
    shape_reward,
)

# Plain Python modules whose functions the kernel may call.
_SUBROUTINE_MODULES = (
    numeric,
    envelope,
    control_observation,
    safety_filter,
    control_step,
    sim_scenarios,
    episode,
    plant,
    sim_reward,
    sensor,
    reward_shaping,
)
# Every other module whose code or types are compiled into the kernel belongs here too.
CACHE_KEY_MODULES = (*_SUBROUTINE_MODULES, compiled_actor, jit, normalization)
_NON_INLINED_FUNCTIONS = (safety_filter.is_safe_in_direction,)  # too large to inline


def _register_module_functions() -> None:
    for module in _SUBROUTINE_MODULES:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_subroutine(function, inline=function not in _NON_INLINED_FUNCTIONS)


_register_module_functions()


class RolloutParameters(NamedTuple):
    """The constants that all episodes of a training run share."""

    simulation: SimulationParameters
    shaping: ShapingParameters
    feature_indices: NDArray[np.int64]  # into an `Observation`
    normalization: Normalization


@register_subroutine
def _normalize_observation(
    parameters: RolloutParameters, observation: Observation, inputs: Float32Array
) -> None:
    offset, scale = parameters.normalization.observation_offset, parameters.normalization.observation_scale
    for input_index, feature_index in enumerate(parameters.feature_indices):
        inputs[input_index] = (np.float32(observation[feature_index]) - offset[input_index]) * scale[
            input_index
        ]


@register_subroutine
def _run_episode(
    parameters: RolloutParameters,
    workspace: ActorWorkspace,
    actor_weights: Float32Array,
    scenarios: ScenarioBatch,
    scenario_index: int,
    noise: Float32Array,
    trajectory: Float32Array,
) -> tuple[float, float, int, int]:
    """Return the return, fitness, step count and termination reason. Fill `trajectory` unless it is empty."""
    simulation, shaping = parameters.simulation, parameters.shaping
    inputs, observation_dim = workspace.inputs, len(workspace.inputs)
    scenario = get_scenario(scenarios.parameters, scenario_index)
    input_sequence, force_limit = scenarios.inputs[scenario_index], simulation.loop.force_limit
    tick_count, episode_return, fitness, constant_reference_ticks = len(input_sequence) - 1, 0.0, 0.0, 0
    state = reset_episode(simulation, scenario, get_exogenous_input(input_sequence, 0))
    reset_affine_cache(workspace, actor_weights)
    _normalize_observation(parameters, state.observation, inputs)
    for step in range(tick_count):
        compute_action(workspace, actor_weights, noise[step])
        requested_force = float(parameters.normalization.action_scale[0] * workspace.actions[0])
        next_input = get_exogenous_input(input_sequence, step + 1)
        next_state, commanded_force, _, reward, termination_reason = step_episode(
            simulation, scenario, state, requested_force, next_input
        )

        error, force_change = next_input.r - next_state.x, commanded_force - state.command_history[0]
        filter_correction = 0.0 if state.dropped_count else commanded_force - requested_force
        shaped_reward = shape_reward(shaping, reward, error, force_change, filter_correction)
        is_reference_constant = next_input.r == input_sequence[step, 0]
        constant_reference_ticks = constant_reference_ticks + 1 if is_reference_constant else 0
        shaped_reward -= compute_steady_state_cost(shaping, error, constant_reference_ticks / tick_count)
        skipped_tick_cost = 0.0
        if termination_reason:
            skipped_tick_cost = compute_skipped_tick_cost(
                shaping, simulation.reward, force_limit, next_input.r
            )
        state, episode_return = next_state, episode_return + reward
        fitness = fitness + shaped_reward - skipped_tick_cost * (tick_count - 1 - step)

        if len(trajectory):
            for column in range(observation_dim):
                trajectory[step, column] = inputs[column]
        _normalize_observation(parameters, state.observation, inputs)
        if len(trajectory):
            remaining_columns = trajectory[step, observation_dim:]
            remaining_columns[0] = workspace.actions[0]
            remaining_columns[1] = shaped_reward - skipped_tick_cost * shaping.discount_horizon
            remaining_columns[2] = not termination_reason
            for column in range(observation_dim):
                remaining_columns[3 + column] = inputs[column]
        if termination_reason:
            return episode_return, fitness, step + 1, termination_reason
    return episode_return, fitness, tick_count, episode.RUNNING


def _build_kernel(cache_key: str) -> Any:
    """Numba's disk cache detects changes to this file only, but it also keys on a closure's values."""

    @compile_kernel
    def run_episode_range(
        parameters: RolloutParameters,
        workspace: ActorWorkspace,
        population: Float32Array,
        scenarios: ScenarioBatch,
        noise: Float32Array,
        trajectories: Float32Array,
        episode_results: NDArray[np.float64],
        episode_range: tuple[int, int],
    ) -> int:
        """Fill `episode_results` [actor, scenario, 4] between the flat indices of `episode_range`.

        Actor n records its trajectory on scenario n, modulo the scenario count.
        """
        scenario_count = len(scenarios.parameters)
        for episode_index in range(episode_range[0], episode_range[1]):
            actor_index, scenario_index = episode_index // scenario_count, episode_index % scenario_count
            row_count = trajectories.shape[1] if scenario_index == actor_index % scenario_count else 0
            episode_result = _run_episode(
                parameters,
                workspace,
                population[actor_index],
                scenarios,
                scenario_index,
                noise[actor_index % len(noise)],
                trajectories[actor_index, :row_count],
            )
            result_row = episode_results[actor_index, scenario_index]
            result_row[0], result_row[1], result_row[2], result_row[3] = episode_result
        return len(cache_key)  # makes it a closure variable

    return run_episode_range


run_episode_range = _build_kernel(compute_cache_key(CACHE_KEY_MODULES))
