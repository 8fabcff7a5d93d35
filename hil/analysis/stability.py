"""Poles and margins of the closed loop, linearized at an equilibrium."""

from collections.abc import Callable

import numpy as np

from hil.config.rig import VELOCITY_WINDOW
from hil.control.linear import discretize_with_delay
from hil.controllers.linearization import LinearizedController
from hil.sim.episode import Scenario

MAX_GAIN_MARGIN = 16.0
_MAX_DELAY_MARGIN_PERIODS = 12
_SCAN_STEP_COUNT = 60
_BISECTION_COUNT = 14


def compute_poles(
    controller: LinearizedController,
    scenario: Scenario,
    period: float,
    gain: float = 1.0,
    extra_delay: float = 0.0,
) -> list[complex]:
    """Return the poles by decreasing magnitude, with the force scaled by `gain` and `extra_delay` s added.

    Friction and the dead zone are ignored, and the actuator lag counts as delay.
    """
    plant = scenario.plant
    stiffness = plant.stiffness + 3 * plant.cubic * controller.x**2
    whole_periods, switch_time = divmod(scenario.delay + plant.lag + extra_delay, period)
    delay_ticks = int(whole_periods)
    plant_a, plant_b = discretize_with_delay(plant.mass, plant.damping, stiffness, period, switch_time)

    # Each quantity below is the row, or rows, that give it from the closed-loop state.
    basis = np.eye(3 + delay_ticks + len(controller.a))
    (x, v), past_commands, controller_state = basis[:2], basis[2 : 3 + delay_ticks], basis[3 + delay_ticks :]
    acceleration = (gain * past_commands[delay_ticks] - stiffness * x - plant.damping * v) / plant.mass
    measured_v = v - acceleration * (VELOCITY_WINDOW / 2 if scenario.sensor.resolution else 0.0)
    controller_input = np.array([x, measured_v, past_commands[0]])
    commands = [controller.c @ controller_state + controller.d @ controller_input, *past_commands]
    next_plant_state = plant_a[:2] @ [x, v, gain * commands[delay_ticks + 1]]
    next_plant_state += np.outer(plant_b[:2], gain * commands[delay_ticks])
    next_controller_state = controller.a @ controller_state + controller.b @ controller_input
    closed_loop_matrix = np.array([*next_plant_state, *commands[:-1], *next_controller_state])
    return sorted(map(complex, np.linalg.eigvals(closed_loop_matrix)), key=abs, reverse=True)


def compute_spectral_radius(
    controller: LinearizedController,
    scenario: Scenario,
    period: float,
    gain: float = 1.0,
    extra_delay: float = 0.0,
) -> float:
    """Return the largest magnitude of `compute_poles`. The loop is stable if it is less than 1."""
    return abs(compute_poles(controller, scenario, period, gain, extra_delay)[0])


def compute_gain_margin(
    controller: LinearizedController, scenario: Scenario, period: float, search_limit: float
) -> float | None:
    """Return the first factor on the force, from 1 towards `search_limit`, that destabilizes the loop."""
    exponent = _find_stability_boundary(
        lambda fraction: compute_spectral_radius(controller, scenario, period, gain=search_limit**fraction)
    )
    return None if exponent is None else search_limit**exponent


def compute_delay_margin(controller: LinearizedController, scenario: Scenario, period: float) -> float | None:
    """Return the smallest added delay, in s, that destabilizes the loop."""
    max_delay = _MAX_DELAY_MARGIN_PERIODS * period
    boundary = _find_stability_boundary(
        lambda fraction: compute_spectral_radius(
            controller, scenario, period, extra_delay=fraction * max_delay
        )
    )
    return None if boundary is None else boundary * max_delay


def _find_stability_boundary(compute_radius: Callable[[float], float]) -> float | None:
    """Return the first argument in (0, 1] with a radius of 1. Scans first, as stability can return later."""
    grid = (index / _SCAN_STEP_COUNT for index in range(1, _SCAN_STEP_COUNT + 1))
    upper_bound = next((fraction for fraction in grid if compute_radius(fraction) >= 1.0), None)
    if upper_bound is None:
        return None
    lower_bound = upper_bound - 1 / _SCAN_STEP_COUNT
    for _ in range(_BISECTION_COUNT):
        midpoint = (lower_bound + upper_bound) / 2
        lower_bound, upper_bound = (
            (lower_bound, midpoint) if compute_radius(midpoint) >= 1.0 else (midpoint, upper_bound)
        )
    return upper_bound
