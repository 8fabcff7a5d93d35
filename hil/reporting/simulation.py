"""Repeat a measured run in simulation, to show the mismatch between the rig and its model."""

import numpy as np

from hil.control.reference import Reference
from hil.reporting.inputs import RunData
from hil.sim.episode import TERMINATION_MESSAGES
from hil.sim.rollout import simulate_episode
from hil.sim.scenarios import build_nominal_scenario, build_simulation_parameters, generate_nominal_inputs

MAX_SIMULATED_TICKS = 6000


def add_simulation(run: RunData) -> RunData:
    """Return `run` with a simulation of its controller and logged reference on the configured model.

    Args:
        run: A run with at least one tick. If its controller cannot be restored, `BadInput` is raised.
    """
    from hil.controllers.registry import restore_controller  # onnxruntime is slow to import

    config, log = run.config, run.log
    controller = restore_controller(run.stored_run)
    step_function = controller.create_step_function(controller.resolve_config(config))
    sample_count = min(round(log["t"][-1] * config.loop.rate) + 2, MAX_SIMULATED_TICKS + 1)
    t = np.arange(sample_count) / config.loop.rate
    row_indices = (log["t"].searchsorted(t + config.loop.period / 2) - 1).clip(0)
    inputs = [
        nominal_input._replace(r=r, slope=slope)
        for nominal_input, r, slope in zip(
            generate_nominal_inputs(config, Reference((0.0,), (0.0,))),
            log["r"][row_indices].tolist(),
            log["slope"][row_indices].tolist(),
            strict=False,
        )
    ]
    trajectory = simulate_episode(
        build_simulation_parameters(config), build_nominal_scenario(config), inputs, step_function
    )
    tick_count, events = trajectory.tick_count, run.events.copy()
    if trajectory.termination_reason:
        events.append(
            (t[tick_count], f"in simulation, {TERMINATION_MESSAGES[trajectory.termination_reason]}")
        )
    simulated_log = {"t": t[:tick_count], "x": trajectory.x[:tick_count]}
    return run._replace(simulated_log=simulated_log, events=sorted(events))
