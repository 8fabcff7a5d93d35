import math
from itertools import islice

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.signal import cont2discrete

from hil.config import load_config
from hil.control.reference import Reference
from hil.sim import episode
from hil.sim.reward import build_reward_weights, build_tracking_weights, compute_reward, compute_tracking_cost
from hil.sim.rollout import Trajectory, compute_episode_metrics, simulate_episode
from hil.sim.scenarios import (
    SCENARIO_COLUMNS,
    build_nominal_scenario,
    build_simulation_parameters,
    compute_working_range,
    generate_nominal_inputs,
    sample_scenarios,
)


def simulate_steps(step_function, tick_count, safety=False, **settings):
    """Return each tick's result on `paper`. In the keys of `settings`, `__` stands for a dot."""
    config = load_config("paper", {key.replace("__", "."): value for key, value in settings.items()})
    parameters, scenario = build_simulation_parameters(config, safety=safety), build_nominal_scenario(config)
    inputs = generate_nominal_inputs(config, Reference((0.0,), (1.5,)))
    state, step_results = episode.reset_episode(parameters, scenario, next(inputs)), []
    for next_input in islice(inputs, tick_count):
        requested_force = step_function(state.observation)
        step_results.append(episode.step_episode(parameters, scenario, state, requested_force, next_input))
        state = step_results[-1].state
        if step_results[-1].termination_reason:
            break
    return step_results


def request_holding_force(_):
    return 2.0


@pytest.mark.parametrize(
    ("force", "x", "expected_reward"),
    [
        (0.0, 1.5, 99.9),
        (1.5, 1.5009, 99.9 - 0.225 - 100 * 0.0009**2),
        (1.5, 1.5011, -0.225 - 100 * 0.0011**2),
        (-10.0, 2.0, -35.0),
        (0.0, 3.0, -725.0),
        (0.0, 0.0, -725.0),
    ],
)
def test_reward_matches_paper(force, x, expected_reward):
    weights = build_reward_weights(load_config("paper"))
    assert compute_reward(weights, force, x, 1.5) == pytest.approx(expected_reward)
    assert compute_reward(weights, *np.array([[force], [x], [1.5]])) == pytest.approx([expected_reward])


@pytest.mark.parametrize(("error_weight", "expected_return"), [(100, 128_128), (10_000, 128_694)])
def test_saturated_lqr_achieves_known_return(error_weight, expected_return):
    continuous_system = (np.array([[0, 1], [-1, -0.2]]), np.array([[0], [1]]), np.eye(2), 0)
    state_matrix, input_matrix, *_ = cont2discrete(continuous_system, 0.1)
    cost_matrix = solve_discrete_are(state_matrix, input_matrix, np.diag([error_weight, 0]), 0.1)
    projected_cost = input_matrix.T @ cost_matrix
    ((kp, kd),) = projected_cost @ state_matrix / (0.1 + projected_cost @ input_matrix)
    step_results = simulate_steps(
        lambda observation: observation.r + kp * observation.e + kd * observation.de, 1300
    )
    assert sum(result.reward for result in step_results) == pytest.approx(expected_return, abs=1)


@pytest.mark.parametrize("delay", [0.0, 0.03, 0.1, 0.17, 0.3])
def test_force_is_applied_after_delay(delay):
    config = load_config("paper", ["plant.stiffness=0", "plant.damping=0"])
    scenario = build_nominal_scenario(config)._replace(delay=delay)
    inputs = islice(generate_nominal_inputs(config, Reference((0.0,), (1.5,))), 6)
    trajectory = simulate_episode(
        build_simulation_parameters(config, safety=False), scenario, inputs, lambda _: 1.0
    )
    assert trajectory.x - 2.0 == pytest.approx(np.maximum(np.arange(6) / 10 - delay, 0) ** 2 / 2, abs=1e-12)


def test_load_starts_at_load_time():
    step_results = simulate_steps(request_holding_force, 11, plant__load=1.0, plant__load_time=1.0)
    assert [result.state.x - 2.0 for result in step_results] == pytest.approx(
        [0.0] * 10 + [0.0049627], abs=1e-7
    )


def test_noise_and_bias_match_configured_magnitudes():
    step_results = simulate_steps(
        request_holding_force,
        3000,
        sensor__position_noise=3e-4,
        sensor__velocity_noise=5e-3,
        sensor__bias=0.01,
    )
    measurements = np.array([result.state.observation[:2] for result in step_results])
    assert measurements.std(axis=0) == pytest.approx([3e-4, 5e-3], rel=0.05)
    assert measurements[:, 0].mean() == pytest.approx(2.01, abs=3e-5)
    assert step_results[-1].state.x == 2.0


def test_encoder_quantizes_position_to_counts():
    step_results = simulate_steps(lambda _: 1.7, 30, sensor__resolution=0.01)
    true_positions, measured_positions = np.transpose(
        [(result.state.x, result.state.observation.x) for result in step_results]
    )
    assert measured_positions == pytest.approx(np.round(true_positions, 2))


def test_dropped_sample_holds_previous_force():
    requested_forces = iter(2.0 + 1e-6 * np.arange(2000))
    step_results = simulate_steps(lambda _: next(requested_forces), 2000, sensor__dropout=0.2)
    dropout_mask = np.array([result.state.dropped_count > 0 for result in step_results])
    assert dropout_mask.mean() == pytest.approx(0.2, abs=0.03)
    assert np.array_equal(
        np.diff([result.commanded_force for result in step_results]) == 0, dropout_mask[:-1]
    )


@pytest.mark.parametrize(
    ("force", "settings", "expected_reason"),
    [
        (10.0, {}, episode.TRAVEL_EXCEEDED),
        (10.0, {"safety": True, "safety__filter": False}, episode.GUARD_TRIPPED),
        (10.0, {"safety": True}, episode.RUNNING),
        (math.nan, {}, episode.COMMAND_NOT_FINITE),
        (2.0, {"safety": True, "sensor__dropout": 1.0}, episode.COMMAND_EXPIRED),
    ],
)
def test_episode_reports_termination_reason(force, settings, expected_reason):
    assert simulate_steps(lambda _: force, 100, **settings)[-1].termination_reason == expected_reason


def test_sampled_scenarios_cover_configured_ranges():
    config = load_config(None, ["plant.mass=2"])
    scenario_parameters, inputs = sample_scenarios(config, np.random.default_rng(0), 500, 20, (0.3, 2.7))
    columns = dict(zip(SCENARIO_COLUMNS, scenario_parameters.T, strict=True))
    for samples, expected_bounds in (
        (columns["mass"], (1.4, 2.6)),
        (columns["damping"], (0.1, 0.4)),
        (columns["coulomb"], (0.0, 0.2)),
        (columns["delay"] + columns["lag"], (0.0, 0.1)),
        (columns["start"], (0.3, 2.7)),
        (inputs[:, -1, 0], (0.3, 2.7)),
        (inputs[:, -1, 2], (-1.0, 1.0)),
    ):
        assert (samples.min(), samples.max()) == pytest.approx(
            expected_bounds, abs=0.05 * np.ptp(expected_bounds)
        )
    assert np.flatnonzero(np.diff(inputs[0, :, 0])).tolist() == [9]
    assert np.flatnonzero(inputs[0, :, 2])[0] == 5
    assert compute_working_range(load_config()) == pytest.approx((0.3, 2.7))


def test_episode_metrics_match_known_trajectory():
    r = np.repeat([1.0, 2.0], 10)
    x = np.array([0.0] + [0.9] * 10 + [2.3] * 10)
    metrics = compute_episode_metrics(Trajectory(r, x, np.tile([1.0, -1.0], 10), episode.RUNNING, 20), 0.1)
    assert metrics == pytest.approx((0.055 + 0.09 + 0.07 + 0.27, 0.2, 38.0, False))


def test_tracking_cost_is_scale_invariant():
    scaled_config = load_config(None, ["limits.position_max=0.03", "limits.force=0.1"])
    assert compute_tracking_cost(build_tracking_weights(scaled_config), 0.0005, 0.02) == pytest.approx(
        compute_tracking_cost(build_tracking_weights(load_config()), 0.05, 2.0)
    )
