"""A controller that implements only the protocol works in every command."""

import pickle

import numpy as np
import pytest

from hil import api
from hil.control.parameters import build_loop_parameters
from hil.control.step import execute_control_step
from hil.controllers import registry
from hil.controllers.base import Controller, ControllerIdentity
from hil.controllers.run_request import load_run_request


class PdController(Controller):
    identity = ControllerIdentity("pd")

    def create_step_function(self, config):
        stiffness = config.plant.stiffness
        return lambda observation: stiffness * observation.r + 12 * observation.e + 5 * observation.de


@pytest.fixture
def registered_pd(mocker):
    mocker.patch.object(registry, "BUILTIN_CONTROLLERS", [*registry.BUILTIN_CONTROLLERS, PdController()])


def test_registered_controller_runs_replays_and_reports(registered_pd, tmp_path):
    record = api.run("pd", "mock", fast=True, duration=10, out=tmp_path)
    assert (record["outcome"], record["policy"]) == ("completed", "pd")
    assert record["metrics"]["final_error"] < 0.005
    assert api.replay(tmp_path)["largest_difference"] == 0
    assert api.report(tmp_path)["notices"] == []


def test_check_without_linear_model_uses_dry_run_only(registered_pd):
    result = api.check("pd")
    assert (result["passed"], result["closed_loop"]) == (True, [])
    assert result["warnings"] == [
        "the controller has no linear model, so poles and margins were not computed"
    ]
    assert not api.check("pd", None, {"plant.mass": 0.1, "safety.filter": False})["passed"]


@pytest.mark.parametrize("name", ["best", "pid", "lqr"])
def test_unpickled_controller_gives_identical_run(name):
    request = load_run_request(name)
    parameters = build_loop_parameters(request.config)
    original_output, unpickled_output = (
        execute_control_step(parameters, candidate.create_step_function(), None, 1.4, 1.45, 0.1, 1.5, 0.0)
        for candidate in (request, pickle.loads(pickle.dumps(request)))
    )
    assert unpickled_output == original_output


@pytest.mark.parametrize("name", ["best", "pid", "lqr"])
def test_linear_model_predicts_response_to_small_inputs(name):
    request = load_run_request(name, None, {"safety.filter": False})
    parameters, r = build_loop_parameters(request.config), 1.5
    model = request.controller.linearize(request.config, lambda x: x, r)
    deviations = 2e-5 * np.random.default_rng(0).standard_normal((30, 2))
    deviations[0] = 0

    def compute_forces(input_deviations):
        step_function, observation, forces = request.create_step_function(), None, [model.x]
        for dx, dv in input_deviations:
            observation, _, force, _ = execute_control_step(
                parameters, step_function, observation, forces[-1], model.x + dx, dv, r, 0.0
            )
            forces.append(force)
        return np.array(forces)

    state, predicted_forces = np.zeros(len(model.a)), [0.0]
    for dx, dv in deviations:
        model_input = [dx, dv, predicted_forces[-1]]
        predicted_forces.append(model.c @ state + model.d @ model_input)
        state = model.a @ state + model.b @ model_input
    response = (compute_forces(deviations) - compute_forces(-deviations)) / 2
    assert response == pytest.approx(predicted_forces, abs=0.01 * np.abs(response).max())
