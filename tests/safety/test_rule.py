"""The stopping-distance predicate: C and Python agree, and both match the integrated dynamics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from hil.config import load_config
from hil.safety.bounds import compute_envelope
from hil.safety.envelope import Envelope, can_stop_below, is_inside_envelope
from hil.safety.guard_settings import build_guard_parameters
from tests.harness.core_build import get_library
from tests.harness.core_driver import create_c_envelope

ROUNDING_TOLERANCE = 1e-4  # of the travel, for 32-bit floats in a difference of large terms


@st.composite
def generate_envelopes(draw):
    def sample_float(minimum, maximum):
        return draw(st.floats(minimum, maximum))

    travel, force, mass = 10 ** sample_float(-2, 1), 10 ** sample_float(0, 2), 10 ** sample_float(-1, 1)
    position_min = travel * sample_float(-1, 0.5)
    stiffness, load = force / travel * sample_float(0, 2), force * sample_float(0, 0.2)
    reaction_time = (mass * travel / force) ** 0.5 * sample_float(0.01, 0.2)
    mass_ratio, stiffness_ratio = sample_float(0.3, 1), sample_float(0, 1)
    return Envelope(
        position_min=position_min,
        position_max=position_min + travel,
        reaction_time=reaction_time,
        max_push_force=force + load,
        min_brake_force=force - load,
        mass_min=mass_ratio * mass,
        mass_max=mass,
        stiffness_min=stiffness_ratio * stiffness,
        stiffness_max=stiffness,
    )


def find_max_safe_speed(envelope, limit, x):
    safe_speed, unsafe_speed = 0.0, 1e3
    for _ in range(50):
        midpoint = (safe_speed + unsafe_speed) / 2
        if can_stop_below(envelope, limit, x, midpoint):
            safe_speed = midpoint
        else:
            unsafe_speed = midpoint
    return safe_speed


@settings(max_examples=300)
@given(generate_envelopes(), st.floats(-0.1, 1.1), st.sampled_from([1, -1]))
def test_c_and_python_predicates_agree_within_rounding(envelope, travel_fraction, direction):
    library, c_envelope = get_library(), create_c_envelope(build_guard_parameters(envelope))
    travel = envelope.position_max - envelope.position_min
    x, tolerance = envelope.position_min + travel_fraction * travel, ROUNDING_TOLERANCE * travel
    positions = (x - tolerance, x, x + tolerance)
    limit = envelope.position_max if direction > 0 else -envelope.position_min
    max_speed = find_max_safe_speed(envelope, limit, direction * x)
    for speed in (0.0, 0.5 * max_speed, 0.999 * max_speed, 1.001 * max_speed, 2 * max_speed + 0.1):
        v = direction * speed
        expected_results = {is_inside_envelope(envelope, position, v) for position in positions}
        assert library.hil_is_inside_envelope(c_envelope, x, v) in expected_results
        if speed:
            expected_results = {
                can_stop_below(envelope, limit, direction * position, speed) for position in positions
            }
            assert library.hil_can_stop_ahead(c_envelope, x, v) in expected_results


def integrate_stopping_position(envelope, mass, stiffness, x, v):
    """With SciPy: push for the reaction time, then brake until the velocity is zero."""

    def build_dynamics(force):
        return lambda _, state: (state[1], (force - stiffness * state[0]) / mass)

    def get_velocity(_, state):
        return state[1]

    get_velocity.terminal, get_velocity.direction = True, -1
    options = {"rtol": 1e-8, "atol": 1e-12, "events": get_velocity}
    push_dynamics = build_dynamics(envelope.max_push_force)
    state_after_reaction_time = solve_ivp(push_dynamics, (0, envelope.reaction_time), (x, v), **options).y[
        :, -1
    ]
    return solve_ivp(
        build_dynamics(-envelope.min_brake_force), (0, 10), state_after_reaction_time, **options
    ).y[0, -1]


@pytest.mark.parametrize("config_name", ["default", "desk"])
@pytest.mark.parametrize("direction", [1, -1])
def test_worst_case_plant_stops_just_before_limit_from_envelope_boundary(config_name, direction):
    envelope = compute_envelope(load_config(config_name))
    limit = envelope.position_max if direction > 0 else -envelope.position_min
    travel = envelope.position_max - envelope.position_min
    for x in limit - travel * np.array([0.1, 0.3, 0.6, 0.9]):
        v = find_max_safe_speed(envelope, limit, x)
        max_stopping_position = max(
            integrate_stopping_position(envelope, mass, stiffness, x, v)
            for mass in (envelope.mass_min, envelope.mass_max)
            for stiffness in (envelope.stiffness_min, envelope.stiffness_max)
        )
        assert limit - 0.08 * travel < max_stopping_position <= limit


def test_stiff_spring_tightens_limit_to_prevent_overshoot_of_opposite_limit():
    envelope = compute_envelope(load_config("default", ["plant.stiffness=10"]))
    # With stiffness_max = 13 N/m and 8.5 N of braking, a released mass oscillates about x = 8.5 / 13 m.
    assert 1.2 < envelope.position_max < 2 * 8.5 / 13
    assert compute_envelope(load_config("default")).position_max > 2.99
