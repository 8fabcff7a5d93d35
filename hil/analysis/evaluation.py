"""A run on the simulator, written to a run directory."""

from itertools import islice

from hil.analysis.metrics import compute_run_metrics
from hil.control.reference import evaluate_reference
from hil.controllers.run_request import RunRequest
from hil.errors import BadInput, HilError, Interrupted, SafetyStop
from hil.sim.episode import COMMAND_NOT_FINITE, TERMINATION_MESSAGES
from hil.sim.rollout import run_episode
from hil.sim.scenarios import build_nominal_scenario, build_simulation_parameters, generate_nominal_inputs
from hil.storage.files import OptionalPath
from hil.storage.run_format import LogRow, RunRecord
from hil.storage.run_writer import RunWriter


def simulate_run(request: RunRequest, output_directory: OptionalPath) -> RunRecord:
    """Simulate `request` from rest at its start position. Any known error is an outcome."""
    with request.create_writer(output_directory, port_name=None) as writer:
        error: HilError | None
        try:
            error = _log_episode(request, writer)
        except KeyboardInterrupt:
            error = Interrupted("stopped by the user")
        except BadInput as controller_error:
            error = controller_error
        except OSError as write_error:
            error = BadInput(f"the log in {writer.run_directory} cannot be written: {write_error.strerror}")
        return writer.finalize_record(error, compute_run_metrics)


def _log_episode(request: RunRequest, writer: RunWriter) -> SafetyStop | None:
    config, reference = request.config, request.reference
    steps = run_episode(
        build_simulation_parameters(config),
        build_nominal_scenario(config),
        islice(generate_nominal_inputs(config, reference), config.tick_count + 1),
        request.create_step_function(),
    )
    for tick, (state, requested_force, result) in enumerate(steps):
        if not state.dropped_count:
            t, applied_force = tick / config.loop.rate, state.command_history[0]
            _, slope = evaluate_reference(reference, t)
            force, flags = result.commanded_force, result.flags
            writer.write_row(
                LogRow(t, state.observation, slope, requested_force, force, applied_force, flags, latency=0.0)
            )

    end_time, observation = (tick + 1) / config.loop.rate, result.state.observation
    if result.termination_reason != COMMAND_NOT_FINITE and not result.state.dropped_count:
        writer.record["final"] = {"t": end_time, "r": observation.r, "x": observation.x, "v": observation.v}
    if not result.termination_reason:
        return None
    message = TERMINATION_MESSAGES[result.termination_reason]
    writer.add_event(end_time, message)
    return SafetyStop(message)
