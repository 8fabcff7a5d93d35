"""Tune `pid` and `lqr` by differential evolution, with the ranges and the safety filter that training uses.

    python tools/tune_baselines.py pid [--config NAME|FILE]

Requires the `train` extra. For `default`, the result is TUNED_PID in hil/controllers/gains.py and the
defaults of LqrSettings in hil/config/baselines.py.
"""

import argparse

import numpy as np
from numba import njit
from numba.extending import register_jitable
from scipy.optimize import differential_evolution

import hil.train.rollout  # noqa: F401 (registers the simulator's functions with Numba)
from hil.config import load_config
from hil.config.baselines import LqrSettings, PidSettings
from hil.control.scales import compute_characteristic_scales
from hil.controllers.gains import NormalizedPid, compute_lqr_gains, compute_pid_gains, resolve_pid_settings
from hil.controllers.state_feedback import compute_model_force, initialize_controller, update_controller
from hil.sim.episode import RUNNING, reset_episode, step_episode
from hil.sim.rollout import Trajectory, compute_episode_metrics
from hil.sim.scenarios import (
    build_simulation_parameters,
    compute_episode_tick_count,
    compute_working_range,
    get_exogenous_input,
    get_scenario,
    sample_scenarios,
)

# Normalized by the rig's characteristic scales.
SEARCH_BOUNDS = {
    "pid": {"kp": (0.06, 0.3), "ki": (0.005, 0.1), "kd": (0.3, 0.9), "band": (0.05, 2), "lead": (0.3, 5)},
    "lqr": {
        "error_weight": (0.003, 0.3),
        "velocity_weight": (0.001, 0.3),
        "integral_weight": (0.0002, 0.03),
        "band": (0.05, 2),
        "lead": (0.3, 5),
    },
}
# Tracking has priority. On the default rig, 0.01 m s of IAE costs as much as 0.5 mm of steady error, or
# 50 N of total variation.
STEADY_ERROR_WEIGHT, TOTAL_VARIATION_WEIGHT, SAFETY_STOP_WEIGHT = 200.0, 0.2, 10_000.0

for function in (update_controller, initialize_controller, compute_model_force):
    register_jitable(function)


@njit
def simulate_batch(gains, simulation_parameters, scenario_parameters, inputs):
    """Return x[scenario, tick + 1], u[scenario, tick] and the number of safety stops."""
    scenario_count, sample_count = inputs.shape[:2]
    x, u = np.zeros((scenario_count, sample_count)), np.zeros((scenario_count, sample_count - 1))
    safety_stop_count = 0
    for index in range(scenario_count):
        scenario, input_sequence = get_scenario(scenario_parameters, index), inputs[index]
        state = reset_episode(simulation_parameters, scenario, get_exogenous_input(input_sequence, 0))
        controller_state = initialize_controller(gains, state.observation)
        x[index, 0] = state.x
        for tick in range(sample_count - 1):
            if not state.dropped_count:
                controller_state = update_controller(gains, controller_state, state.observation)
            next_input = get_exogenous_input(input_sequence, tick + 1)
            state, u[index, tick], _, _, termination_reason = step_episode(
                simulation_parameters, scenario, state, controller_state.requested_force, next_input
            )
            x[index, tick + 1] = state.x
            if termination_reason:
                safety_stop_count += 1
                break
    return x, u, safety_stop_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("baseline", choices=SEARCH_BOUNDS)
    parser.add_argument("--config", default="default")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--generations", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    config = load_config(options.config).model_copy(update={"pid": PidSettings()})
    bounds = SEARCH_BOUNDS[options.baseline]
    simulation_parameters = build_simulation_parameters(config)
    scales = compute_characteristic_scales(config)
    rng = np.random.default_rng(options.seed)
    tick_count = compute_episode_tick_count(config)
    batch = sample_scenarios(config, rng, options.cases, tick_count, compute_working_range(config))

    def decode_settings(log_values):
        return {key: float(f"{value:.3g}") for key, value in zip(bounds, np.exp(log_values), strict=True)}

    def compute_gains(settings):
        if options.baseline == "pid":
            return compute_pid_gains(config, NormalizedPid(**settings))
        return compute_lqr_gains(config.model_copy(update={"lqr": LqrSettings(**settings)}))

    def compute_cost(log_values):
        gains = compute_gains(decode_settings(log_values))
        x, u, safety_stop_count = simulate_batch(gains, simulation_parameters, *batch)
        trajectories = Trajectory(batch.inputs[:, :-1, 0], x, u, RUNNING, tick_count)
        metrics = compute_episode_metrics(trajectories, config.loop.period)
        return (
            (metrics.iae / scales.time + STEADY_ERROR_WEIGHT * metrics.steady_error) / scales.length
            + TOTAL_VARIATION_WEIGHT * metrics.total_variation / scales.force
            + SAFETY_STOP_WEIGHT * safety_stop_count / options.cases
        )

    solution = differential_evolution(
        compute_cost,
        np.log(list(bounds.values())),
        maxiter=options.generations,
        popsize=5,
        tol=0,
        polish=False,
        seed=rng,
    )
    best_settings = decode_settings(solution.x)
    print(f"# cost {solution.fun:.2f} after {solution.nfev} evaluations; normalized: {best_settings}")
    if options.baseline == "pid":
        best_settings = resolve_pid_settings(config, NormalizedPid(**best_settings)).model_dump()
    print(
        f"{options.baseline}:", *(f"  {key}: {value:.4g}" for key, value in best_settings.items()), sep="\n"
    )


if __name__ == "__main__":
    main()
