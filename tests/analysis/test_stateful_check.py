"""The linear model of a policy includes its frame stack and its recurrent state."""

import control
import numpy as np
import onnx
import pytest

from hil import api
from hil.analysis.stability import compute_gain_margin, compute_poles
from hil.controllers.model_reduction import compute_balanced_projection
from hil.controllers.run_request import load_run_request
from hil.sim.scenarios import build_nominal_scenario
from tests.harness.onnx_models import parse_model

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:control")

IDEAL_OVERRIDES = {"plant.coulomb": 0, "sensor.resolution": 0, "loop.actuation_delay": 0}
Z = control.tf([1, 0], 1, 0.1)
PD = 12 + 50 * (1 - 1 / Z)
STACKED_PD = "w = [-50, 62]; pd = MatMul(obs, w)"
INTEGRATOR = "dt = [0, 0.1]; increment = MatMul(obs, dt); next = Add(state, increment)"


@pytest.fixture
def import_policy(tmp_path):
    def import_statements(statements, state_size, observation="e", frame_stack=2):
        state_input, state_output = (f", float[{state_size}] {name}" for name in ("state", "next"))
        signature = f"(float[1, n] obs{state_input}) => (float[1] action{state_output})"
        if not state_size:
            signature = "(float[1, n] obs) => (float[1] action)"
        onnx.save(parse_model(signature, statements), tmp_path / "model.onnx")
        options = {"frame_stack": frame_stack, "state": ["state:next"] if state_size else []}
        return api.import_policy(
            tmp_path / "model.onnx",
            observation=observation,
            action_scale=1,
            out=tmp_path / "p.onnx",
            **options,
        )["policy"]

    return import_statements


def build_pid_statements(integral_gains, state_update=INTEGRATOR):
    output = f"ki = {integral_gains}; term = MatMul(state, ki); action = Add(pd, term)"
    return f"{STACKED_PD}; {output}; {state_update}"


def linearize_at_reference(policy_path):
    controller, config, _ = load_run_request(policy_path, None, IDEAL_OVERRIDES)
    return controller.linearize(config, lambda x: x, 1.5), build_nominal_scenario(config)


def assert_matches_python_control(policy_path, transfer_function, expected_x):
    model, scenario = linearize_at_reference(policy_path)
    loop = transfer_function * control.c2d(control.tf(1, [1, 0.2, 1]), 0.1)
    poles, expected_poles = (
        np.sort_complex([pole for pole in all_poles if abs(pole) > 0.02])
        for all_poles in (compute_poles(model, scenario, 0.1), control.feedback(loop).poles())
    )
    assert model.x == pytest.approx(expected_x, abs=1e-4)
    assert poles == pytest.approx(expected_poles, abs=1e-3)
    if max(abs(expected_poles)) < 1:
        margin = compute_gain_margin(model, scenario, 0.1, 16)
        radii = [max(abs(control.feedback(margin * factor * loop).poles())) for factor in (0.995, 1.005)]
        assert radii[0] < 1 < radii[1]


def test_stacked_pd_matches_python_control(import_policy):
    policy_path = import_policy("w = [10, -70, 72]; action = MatMul(obs, w)", 0, frame_stack=3)
    assert_matches_python_control(policy_path, (72 * Z**2 - 70 * Z + 10) / Z**2, 1.5 * 12 / 13)


@pytest.mark.parametrize(
    "integral_gains",
    [
        pytest.param([6], id="stable"),
        pytest.param([-2], id="unstable"),
        pytest.param([0.2], id="too slow to settle in the simulation"),
        pytest.param([2, 4, 0], id="redundant states"),
    ],
)
def test_recurrent_pid_matches_python_control(import_policy, integral_gains):
    policy_path = import_policy(build_pid_statements(integral_gains), len(integral_gains))
    assert_matches_python_control(policy_path, PD + sum(integral_gains) * 0.1 / (Z - 1), 1.5)


def test_saturating_network_is_linearized_at_its_steady_state(import_policy):
    # The state's unit is so large that the first finite-difference step saturates the force.
    statements = (
        "ki = [1000]; z = Mul(state, ki); bounded = Tanh(z); limit = [2]; term = Mul(bounded, limit);"
        f"{STACKED_PD}; action = Add(pd, term); {INTEGRATOR.replace('0.1', '0.001')}"
    )
    local_gain = 2 * (1 - (1.5 / 2) ** 2)
    assert_matches_python_control(import_policy(statements, 1), PD + local_gain / (Z - 1), 1.5)


def test_clamped_integrator_leaves_an_offset(import_policy):
    state_update = f"{INTEGRATOR.replace('next', 'total')}; limit = [0.1]; next = Min(total, limit)"
    policy_path = import_policy(build_pid_statements([6], state_update), 1)
    assert_matches_python_control(policy_path, PD, (1.5 * 12 + 0.6) / 13)


def test_state_without_fixed_point_or_effect_is_ignored(import_policy):
    policy_path = import_policy(build_pid_statements([0], "one = [1]; next = Add(state, one)"), 1)
    assert_matches_python_control(policy_path, PD, 1.5 * 12 / 13)


def test_equilibrium_respects_bound_of_integral_feature(import_policy):
    statements = (
        "w = [62, 0.2]; z = MatMul(obs, w); action = Add(z, state); v = [-50, 0]; next = MatMul(obs, v)"
    )
    policy_path = import_policy(statements, 1, "e,ie", frame_stack=1)
    # At ie's bound of 1 m s, its 0.2 N cannot remove the error.
    assert linearize_at_reference(policy_path)[0].x == pytest.approx((1.5 * 12 + 0.2) / 13, abs=1e-4)


def test_policy_that_is_unstable_only_through_its_state_does_not_run(hil, import_policy):
    result = hil("run", "--policy", import_policy(build_pid_statements([-6]), 1), "--port", "mock", "--fast")
    assert result.exit_code == 1
    assert "the loop is unstable" in result.stderr


@pytest.mark.parametrize("dominant_pole", [0.9, 1.0, 1.3])
def test_reduction_removes_exactly_the_hidden_modes(dominant_pole):
    basis = np.random.default_rng(0).normal(size=(5, 5))
    a = basis @ np.diag([dominant_pole, -0.5, 0.2, 0.95, 0.7]) @ np.linalg.inv(basis)
    b, c = basis @ [[1], [1], [1], [0], [1]], [[1, 1, 1, 1, 0]] @ np.linalg.inv(basis)
    left, right = compute_balanced_projection(a, b, c)
    assert np.sort_complex(np.linalg.eigvals(left @ a @ right)) == pytest.approx([-0.5, 0.2, dominant_pole])
    assert c @ right @ left @ b == pytest.approx(3)
