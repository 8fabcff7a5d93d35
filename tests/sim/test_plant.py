"""Compare the plant with closed-form solutions and SciPy, which share no code with it."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hil.config import load_config
from hil.control.linear import discretize_with_delay, discretize_zoh
from hil.sim.episode import apply_command
from hil.sim.plant import Plant, step_plant
from hil.sim.scenarios import build_simulation_parameters

IDEAL_PLANT = Plant(1.0, 0.2, 1.0)
ZOH_STATE_MATRIX = [[0.9950373, 0.0988417], [-0.0988417, 0.9752690]]
ZOH_INPUT_MATRIX = [0.0049627, 0.0988417]
SIMULATION_PARAMETERS = build_simulation_parameters(load_config("paper"), safety=False)


def simulate_motion(plant, x, v, command, duration, load=0.0, force=0.0):
    return apply_command(SIMULATION_PARAMETERS, plant, x, v, force, command, load, duration)[:2]


def test_simulated_tick_matches_zero_order_hold():
    columns = [simulate_motion(IDEAL_PLANT, *unit_vector, 0.1) for unit_vector in np.eye(3)]
    assert np.transpose(columns) == pytest.approx(
        np.column_stack([ZOH_STATE_MATRIX, ZOH_INPUT_MATRIX]), abs=1e-7
    )


def test_linear_model_matches_zero_order_hold():
    assert np.column_stack(discretize_zoh(*IDEAL_PLANT[:3], 0.1)) == pytest.approx(
        np.column_stack([ZOH_STATE_MATRIX, ZOH_INPUT_MATRIX]), abs=1e-7
    )


def test_delayed_linear_model_switches_force_within_period():
    stiff_plant = Plant(1.0, 2.0, 700.0)
    state_matrix, input_matrix = discretize_with_delay(*stiff_plant[:3], 0.1, 0.03)
    expected_state = simulate_motion(
        stiff_plant, *simulate_motion(stiff_plant, 0.01, -0.2, 5.0, 0.03), -7.0, 0.07
    )
    assert state_matrix @ [0.01, -0.2, 5.0] + input_matrix * -7.0 == pytest.approx(
        [*expected_state, -7.0], abs=1e-6
    )


@pytest.mark.parametrize(
    ("plant", "tolerance"),
    [
        (Plant(0.7, 0.4, 1.3), 1e-6),
        (Plant(1.0, 2.0, 700.0), 1e-4),
        (Plant(1.0, 0.2, 1.0, cubic=0.3), 2e-3),
        (Plant(1.0, 0.2, 1.0, lag=0.02), 1e-3),
        (Plant(1.0, 0.2, 1.0, dead_zone=0.5), 1e-6),
    ],
)
def test_motion_matches_ode_solver(plant, tolerance):
    command, load = 3.0, -0.4

    def compute_derivatives(_, state):
        x, v, force = state
        actuator_force = force if plant.lag else command - plant.dead_zone
        net_force = actuator_force + load - plant.damping * v - plant.stiffness * x - plant.cubic * x**3
        return v, net_force / plant.mass, (command - force) / plant.lag if plant.lag else 0.0

    expected_state = solve_ivp(compute_derivatives, (0, 1), (1.0, -0.5, 0.0), rtol=1e-9, atol=1e-11).y[:2, -1]
    state = (1.0, -0.5, 0.0)
    for _ in range(10):
        state = apply_command(SIMULATION_PARAMETERS, plant, *state, command, load, 0.1)[:3]
    assert state[:2] == pytest.approx(expected_state, abs=tolerance)


def test_coulomb_friction_reduces_amplitude_linearly_until_mass_sticks():
    plant, state = Plant(1.0, 0.0, 1.0, coulomb=0.2), (1.1, 0.0)
    for turning_point in (-0.7, 0.3, 0.1):
        state = simulate_motion(plant, *state, 0.0, math.pi)
        assert state[0] == pytest.approx(turning_point, abs=1e-4)
    assert simulate_motion(plant, *state, 0.0, 10.0) == (pytest.approx(0.1, abs=1e-4), 0.0)


@pytest.mark.parametrize(
    ("command", "should_move"), [(1.19, False), (0.81, False), (1.21, True), (0.79, True)]
)
def test_mass_breaks_away_above_static_friction(command, should_move):
    assert (
        simulate_motion(IDEAL_PLANT._replace(coulomb=0.2), 1.0, 0.0, command, 0.1) != (1.0, 0.0)
    ) == should_move


@pytest.mark.parametrize(("command", "force"), [(0.4, 0.0), (-0.5, 0.0), (2.0, 1.5), (-2.0, -1.5)])
def test_dead_zone_is_subtracted_from_command(command, force):
    assert step_plant(IDEAL_PLANT._replace(dead_zone=0.5), 0.0, 0.0, 0.0, command, 0.0, 0.01)[2] == force


def test_zero_force_release_overshoots_lower_limit():
    assert simulate_motion(IDEAL_PLANT, 1.5, 0.0, 0.0, math.pi / math.sqrt(0.99))[0] == pytest.approx(
        -1.09, abs=0.005
    )
