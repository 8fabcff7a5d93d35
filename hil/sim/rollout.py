"""The episode runner: complete episodes in plain Python, for any controller."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.control.step import StepFunction
from hil.sim.episode import (
    RUNNING,
    ExogenousInput,
    Scenario,
    SimulationParameters,
    SimulationState,
    StepResult,
    reset_episode,
    step_episode,
)

_STEADY_STATE_DIVISOR = 5  # the last fifth of each reference counts as steady state


class Trajectory(NamedTuple):
    """True, not measured, values. After a safety stop, x and u keep their last value."""

    r: NDArray[np.float64]  # [tick]
    x: NDArray[np.float64]  # [tick + 1]
    u: NDArray[np.float64]  # [tick]
    termination_reason: int
    tick_count: int  # until termination


class EpisodeMetrics(NamedTuple):
    iae: float
    steady_error: float
    total_variation: float
    safety_stop: bool


def run_episode(
    parameters: SimulationParameters,
    scenario: Scenario,
    inputs: Iterable[ExogenousInput],
    step_function: StepFunction,
) -> Iterator[tuple[SimulationState, float, StepResult]]:
    """Yield (state before, requested force, result) for each tick, until termination or the last input.

    Args:
        parameters: The constants from `build_simulation_parameters`.
        scenario: The true plant, sensor, delay and start position.
        inputs: The exogenous input of each sample: one more than the number of ticks.
        step_function: The controller. It is not called for a dropped sample.
    """
    input_iterator = iter(inputs)
    state = reset_episode(parameters, scenario, next(input_iterator))
    for next_input in input_iterator:
        requested_force = 0.0 if state.dropped_count else step_function(state.observation)
        result = step_episode(parameters, scenario, state, requested_force, next_input)
        yield state, requested_force, result
        if result.termination_reason:
            return
        state = result.state


def simulate_episode(
    parameters: SimulationParameters,
    scenario: Scenario,
    inputs: Iterable[ExogenousInput],
    step_function: StepFunction,
) -> Trajectory:
    """Collect `run_episode`, which takes the same arguments, into arrays."""
    input_sequence = list(inputs)
    positions, forces, termination_reason = [scenario.start], [], RUNNING
    for _, _, result in run_episode(parameters, scenario, input_sequence, step_function):
        positions.append(result.state.x)
        forces.append(result.state.command_history[0])
        termination_reason = result.termination_reason
    skipped_tick_count = len(input_sequence) - len(positions)
    return Trajectory(
        np.array([exogenous_input.r for exogenous_input in input_sequence[:-1]]),
        np.array(positions + positions[-1:] * skipped_tick_count),
        np.array(forces + forces[-1:] * skipped_tick_count),
        termination_reason,
        len(forces),
    )


def compute_episode_metrics(trajectory: Trajectory, period: float) -> EpisodeMetrics:
    """For a sampled scenario, whose reference steps half-way. Stacked trajectories give the means."""
    start_errors = np.abs(trajectory.r - trajectory.x[..., :-1])
    end_errors = np.abs(trajectory.r - trajectory.x[..., 1:])
    segments = end_errors.reshape(-1, end_errors.shape[-1] // 2)
    return EpisodeMetrics(
        iae=float(period * (start_errors + end_errors).sum(axis=-1).mean() / 2),
        steady_error=float(segments[:, -(segments.shape[1] // _STEADY_STATE_DIVISOR) :].mean()),
        total_variation=float(np.abs(np.diff(trajectory.u)).sum(axis=-1).mean()),
        safety_stop=trajectory.termination_reason != RUNNING,
    )
