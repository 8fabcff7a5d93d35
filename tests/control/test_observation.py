import math

import pytest

from hil.control.observation import ObservationParameters, initialize_observation, update_observation


def compute_observation(parameters, samples):
    """Return the observation after `samples`, each of which is (x, v, r, slope)."""
    observation = initialize_observation(parameters, 2.0, *samples[0])
    for tick, sample in enumerate(samples[1:]):
        observation = update_observation(parameters, observation, float(tick), *sample)
    return observation


def test_integral_of_linear_error_is_exact():
    observation = compute_observation(
        ObservationParameters(0.1, math.inf, 0.02, 0.02, 0.2),
        [(0.0, 0.0, tick / 10, 1.0) for tick in range(21)],
    )
    assert observation.ie == pytest.approx(2.0)
    assert (observation.u1, observation.u2) == (19, 18)


def test_integral_is_clamped_to_integral_limit():
    parameters = ObservationParameters(0.1, 0.5, 0.02, 0.02, 0.2)
    assert compute_observation(parameters, [(2.0, 0.0, 1.0, 0.0)] * 100).ie == -0.5


def test_reference_step_causes_no_derivative_kick():
    observation = compute_observation(
        ObservationParameters(0.1, math.inf, 0.02, 0.02, 0.2), [(1.0, 0.2, 1.0, 0.0), (1.0, 0.2, 2.0, 0.0)]
    )
    assert (observation.e, observation.de) == (1, -0.2)
    assert observation.se == pytest.approx(0.02, rel=1e-3)


def test_lookahead_integral_does_not_wind_up_during_large_step():
    parameters = ObservationParameters(0.1, math.inf, 0.001, 0.02, 0.2)
    assert abs(compute_observation(parameters, [(0.5, 0.0, 2.5, 0.0)] * 11).ila) < 0.0003
    approach_samples = [
        (-0.1 * math.exp(-tick / 2), 0.5 * math.exp(-tick / 2), 0.0, 0.0) for tick in range(20)
    ]
    assert compute_observation(parameters, approach_samples).ila == pytest.approx(0.0, abs=1e-12)
    assert compute_observation(parameters, [(0.0, 0.0, 0.001, 0.0)] * 11).ila == pytest.approx(
        0.001, rel=0.01
    )
    assert compute_observation(parameters, [(0.0, 0.0, 0.05, 0.0)] * 1000).ila == pytest.approx(0.2)


def test_position_residual_responds_only_to_velocity_error():
    parameters = ObservationParameters(0.1, math.inf, 0.001, 0.02, 0.2)
    accelerating_samples = [(0.0, 0.0, 0.0, 0.0), (0.005, 0.1, 0.0, 0.0)]
    assert compute_observation(parameters, accelerating_samples).dx == pytest.approx(0.0, abs=1e-12)
    assert compute_observation(parameters, [(0.0, 0.002, 0.0, 0.0)] * 2).dx == pytest.approx(
        -0.0002, rel=0.01
    )
