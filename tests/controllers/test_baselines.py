import control
import numpy as np
import pytest

from hil.config import load_config
from hil.control.linear import discretize_with_delay, solve_dlqr
from hil.control.observation import initialize_observation
from hil.control.parameters import build_observation_parameters
from hil.controllers.gains import compute_lqr_gains, compute_pid_gains
from hil.controllers.run_request import load_run_request
from hil.controllers.state_feedback import StateFeedbackController
from tests.harness.files import read_log

CONFIG = load_config(None, {"pid": {"kp": 10, "ki": 20, "kd": 4, "band": 0.05, "lead": 0}})


def build_observation(x, r, v=0.0, slope=0.0, force=1.0):
    return initialize_observation(build_observation_parameters(CONFIG), force, x, v, r, slope)


def test_pid_output_is_feedforward_plus_three_terms():
    pid = StateFeedbackController(compute_pid_gains(CONFIG))
    expected_force = 1.01 + 0.2 * 0.3 + 10 * 0.01 + 20 * 0.1 * 0.01 + 4 * (0.3 - 0.1)
    assert pid(build_observation(1.0, 1.01, v=0.1, slope=0.3)) == pytest.approx(expected_force)


@pytest.mark.parametrize("compute_gains", [compute_pid_gains, compute_lqr_gains])
def test_transfer_from_lift_is_bumpless(compute_gains):
    assert StateFeedbackController(compute_gains(CONFIG))(
        build_observation(1.0, 1.0, force=1.7)
    ) == pytest.approx(1.7)


def test_integrator_is_frozen_while_force_is_limited():
    pid = StateFeedbackController(compute_pid_gains(CONFIG))
    first_force = pid(build_observation(1.0, 2.0))
    assert [pid(build_observation(1.0, 2.0, force=10.0)) for _ in range(50)] == [first_force] * 50
    assert pid(build_observation(1.0, 2.0, force=first_force)) == pytest.approx(first_force + 20 * 0.1 * 0.05)


def test_dlqr_gains_match_python_control():
    state_matrix, input_matrix = discretize_with_delay(1.0, 0.2, 1.0, 0.1, 0.05)
    state_weights = np.array([100.0, 2.0, 0.0])
    expected_gains = control.dlqr(state_matrix, input_matrix[:, None], np.diag(state_weights), 1.0)[0][0]
    assert solve_dlqr(state_matrix, input_matrix, state_weights) == pytest.approx(expected_gains)


def test_resolved_config_pins_derived_gains_and_keeps_explicit_gains():
    run_request = load_run_request("pid", None, ["pid.kd=3"])
    assert run_request.config.pid.kd == 3
    assert None not in run_request.config.pid.model_dump().values()
    assert (
        load_run_request("pid", run_request.config).create_step_function().gains
        == run_request.create_step_function().gains
    )


@pytest.mark.parametrize("controller_name", ["pid", "lqr"])
@pytest.mark.parametrize(
    ("config_name", "overrides"),
    [
        ("default", ["plant.load=-1", "plant.load_time=5"]),
        ("default", ["plant.mass=0.4", "plant.stiffness=2"]),
        ("default", ["plant.mass=5", "plant.stiffness=0", "plant.damping=0"]),
        ("default", ["loop.rate=50", "loop.actuation_delay=0.005"]),
        ("paper", []),
        ("desk", ["task.duration=3"]),
    ],
)
def test_derived_gains_track_reference_on_configured_rig(hil, controller_name, config_name, overrides):
    set_options = [f"--set={override}" for override in overrides]
    duration_options = [] if config_name == "desk" else ["--duration", 20]
    arguments = ["--policy", controller_name, "--config", config_name, *set_options, *duration_options]
    assert hil("eval", *arguments, "--out", "run").exit_code == 0
    final_rows = read_log("run")[-20:]
    assert np.abs(final_rows["r"] - final_rows["x"]).max() < load_config(config_name).limits.travel / 3000
