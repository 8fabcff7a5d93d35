"""Imported policies with a frame stack or recurrent state."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from hil import api
from hil.analysis.robustness import build_suite_config, evaluate_scenarios
from hil.control.step import NOT_FINITE
from hil.controllers.run_request import load_run_request
from hil.errors import BadInput
from hil.sim.scenarios import sample_scenarios
from tests.harness.files import read_log
from tests.harness.onnx_models import compute_step_forces, parse_model

RECURRENT_SIGNATURE = "(float[1, 2] obs, float[1] h_in) => (float[1] action, float[1] h_out)"
LEAKY_STATEMENTS = "w = [4, 1]; z = MatMul(obs, w); action = Add(z, h_in); k = [0.5]; h_out = Mul(action, k)"
STACK_WEIGHTS = np.array([[1.0, 2.0], [-3.0, 5.0], [7.0, -11.0]])  # [frame, feature]
SAMPLES = np.random.default_rng(0).normal(size=(5, 2))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def import_model(model, **options):
    onnx.save(model, "model.onnx")
    return api.import_policy(
        "model.onnx", out="p.onnx", **{"observation": "e,de", "action_scale": 1} | options
    )


def build_stack_model(input_type="float[1, 6]", weights=STACK_WEIGHTS):
    return parse_model(
        f"({input_type} obs) => (float[1] action)",
        f"single = Cast<to = 1>(obs); row = Flatten<axis = 0>(single); w = {weights.ravel().tolist()};"
        "action = MatMul(row, w)",
    )


def build_expected_stacks():
    padded_samples = np.vstack([SAMPLES[0], SAMPLES[0], SAMPLES])
    return np.array([padded_samples[tick : tick + 3] for tick in range(len(SAMPLES))])


def compute_sample_forces():
    return compute_step_forces("p.onnx", e=SAMPLES[:, 0], de=SAMPLES[:, 1])


@pytest.mark.parametrize(
    "input_type",
    [
        "float[1, 6]",
        "float[batch, width]",
        "float[1, 3, 2]",
        "float[3, 2]",
        "float[batch, time, 2]",
        "float[time, 1, 2]",
        "float[batch, time, width]",
        "float[batch, 2, 3]",
        "double[1, 1, 1, 6]",
    ],
)
def test_stack_is_oldest_first_and_starts_with_first_observation(input_type):
    weights = STACK_WEIGHTS.T if input_type.endswith("2, 3]") else STACK_WEIGHTS
    assert import_model(build_stack_model(input_type, weights), frame_stack=3)["frame_count"] == 3
    expected_forces = (build_expected_stacks() * STACK_WEIGHTS).sum(axis=(1, 2))
    assert compute_sample_forces() == pytest.approx(expected_forces, abs=1e-5)


@pytest.mark.parametrize("value_count", [2, 6])
def test_stack_is_normalized_per_feature_or_per_element(value_count):
    mean, std = np.linspace(-0.5, 0.5, value_count), np.linspace(0.5, 2, value_count)
    import_model(build_stack_model(), frame_stack=3, mean=mean.tolist(), std=std.tolist(), clip=1)
    stacks = ((build_expected_stacks() - mean.reshape(-1, 2)) / std.reshape(-1, 2)).clip(-1, 1)
    assert compute_sample_forces() == pytest.approx((stacks * STACK_WEIGHTS).sum(axis=(1, 2)), abs=1e-5)


def test_command_imports_recurrent_model_and_records_its_options(hil):
    onnx.save(parse_model(RECURRENT_SIGNATURE, LEAKY_STATEMENTS), "model.onnx")
    options = "--observation=e,de --action-scale=2.0 --action-clip=6.5 --state=h_in:h_out"
    assert hil("import", "model.onnx", *options.split(), "--out", "p.onnx", "--json").json["state_size"] == 1
    assert compute_step_forces("p.onnx", e=[1, 1, 1]) == [8, 12, 13]
    assert load_run_request("p.onnx").controller.manifest.command == f"hil import model.onnx {options}"


def test_state_may_be_the_action_and_names_may_contain_colons():
    model = parse_model(
        '(double[1] obs, double[1] "u:0") => (double[1] "sum:0")', '"sum:0" = Add(obs, "u:0")'
    )
    import_model(model, observation="e", state="u:0:sum:0")
    # In float32, the sum would lose the 1.
    assert compute_step_forces("p.onnx", e=[2**30, 1, -(2**30)])[-1] == 1


def test_action_that_responds_two_ticks_later_is_accepted():
    model = parse_model(
        "(float[1] obs, float[1] a, float[1] b) => (float[1] action, float[1] next_a, float[1] next_b)",
        "next_a = Identity(obs); next_b = Identity(a); action = Identity(b)",
    )
    import_model(model, observation="e", state=["b:next_b", "a:next_a"])
    assert compute_step_forces("p.onnx", e=[1, 2, 3, 4]) == [0, 0, 1, 2]


def test_action_that_depends_only_on_time_is_rejected():
    model = parse_model(RECURRENT_SIGNATURE, "one = [1]; h_out = Add(h_in, one); action = Sin(h_in)")
    with pytest.raises(BadInput, match=r"does not depend on the input 'obs'.* No --output does"):
        import_model(model, state="h_in:h_out")


@pytest.mark.parametrize(
    ("state_type", "state", "expected_message"),
    [
        ("float[1]", [], "Pass --state IN:OUT .* inputs are obs, h_in; its outputs are action, h_out"),
        ("float[1]", ["h_out:h_in"], "is not IN:OUT.* inputs are obs, h_in"),
        ("float[1]", ["h_in"], "is not IN:OUT"),
        ("float[1]", ["h_in:h_out", "h_in:action"], "names 'h_in' twice"),
        ("float[1]", ["h_in:h_out", "obs:action"], "no input for the observation"),
        ("float[2]", ["h_in:action"], r"input of shape \[2\] with an output of shape \[1\]"),
        ("float[1025]", ["h_in:h_out"], "1,025 elements, but the limit is 1,024"),
        ("float[1000000, 1000000]", ["h_in:h_out"], "the limit is 1,024"),
        ("float[]", ["h_in:h_out"], "has no shape"),
        ("int64[1]", ["h_in:h_out"], "'h_in' in model.onnx is not a tensor of floating-point"),
    ],
)
def test_invalid_state_is_rejected(state_type, state, expected_message):
    model = parse_model(
        f"(float[1, 2] obs, {state_type} h_in) => (float[1] action, {state_type} h_out)",
        "w = [4, 1]; action = MatMul(obs, w); h_out = Identity(h_in)",
    )
    with pytest.raises(BadInput, match=expected_message):
        import_model(model, output="action", state=state)
    assert not Path("p.onnx").exists()


@pytest.mark.parametrize(
    ("input_type", "options", "expected_message"),
    [
        ("float[1, 6]", {}, "pass --frame-stack 3"),
        ("float[3, 2]", {}, "pass --frame-stack 3"),
        ("float[1, 3, 2]", {"frame_stack": 2}, "--frame-stack is 2.* pass --frame-stack 3"),
        ("float[1, 3, 2]", {"frame_stack": 6, "observation": "e"}, r"shape \[1, 3, 2\]"),
        ("float[1, 6]", {"frame_stack": 0}, "from 1 to 64"),
        ("float[1, 6]", {"frame_stack": 65}, "from 1 to 64"),
        ("float[1, 6]", {"frame_stack": 3, "mean": "1,2,3"}, "3 numbers for 2 features, or 6 in all frames"),
    ],
)
def test_invalid_stack_is_rejected(input_type, options, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        import_model(build_stack_model(input_type), **options)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"format": 1}, "does not take the features and state"),
        ({"state_size": 2}, "does not take the features and state"),
        ({"frame_count": 2}, "does not take the features and state"),
        ({"state_size": 10**12}, "state_size"),
        ({"frame_count": 10**12}, "frame_count"),
    ],
)
def test_manifest_that_contradicts_graph_is_rejected(changes, expected_message):
    import_model(parse_model(RECURRENT_SIGNATURE, LEAKY_STATEMENTS), state="h_in:h_out")
    policy = onnx.load("p.onnx")
    policy.metadata_props[0].value = json.dumps(json.loads(policy.metadata_props[0].value) | changes)
    onnx.save(policy, "p.onnx")
    with pytest.raises(BadInput, match=expected_message):
        load_run_request("p.onnx")


def import_stacked_pid():
    model = parse_model(
        RECURRENT_SIGNATURE,
        "w = [-50, 62]; z = MatMul(obs, w); action = Add(z, h_in);"
        "ki = [0, 0.6]; increment = MatMul(obs, ki); h_out = Add(h_in, increment)",
    )
    import_model(model, observation="e", frame_stack=2, state="h_in:h_out")


def test_run_starts_from_initial_state_after_check_and_warm_up_and_replays():
    import_stacked_pid()
    record = api.run("p.onnx", "mock", fast=True, duration=3, out="run")
    log = read_log("run")
    e, previous_e = log["e"], np.append(log["e"][0], log["e"][:-1])
    assert record["outcome"] == "completed"
    assert log["u_policy"] == pytest.approx(62 * e - 50 * previous_e + 0.6 * (e.cumsum() - e), abs=1e-4)
    assert api.replay("run")["largest_difference"] == 0


def test_each_suite_episode_starts_from_initial_state():
    import_stacked_pid()
    controller, config, _ = load_run_request("p.onnx")
    batch = sample_scenarios(config, np.random.default_rng(0), 1, 40, (1.0, 2.0), 0.0)
    repeated_batch = type(batch)(*(np.repeat(array, 2, axis=0) for array in batch))
    first, second = evaluate_scenarios(controller, config, build_suite_config(config), repeated_batch)
    assert first == second


def test_non_finite_state_stops_run_although_force_is_finite():
    model = parse_model(
        RECURRENT_SIGNATURE,
        "w = [12, 5]; z = MatMul(obs, w); bounded = Tanh(h_in); action = Add(z, bounded);"
        "one = [1]; k = [1e10]; total = Add(h_in, one); h_out = Mul(total, k)",
    )
    import_model(model, state="h_in:h_out")
    assert "not finite" in api.check("p.onnx")["dry_run"]["safety_stop"]
    record = api.run("p.onnx", "mock", fast=True, duration=3, out="run", skip_check=True)
    assert (record["outcome"], record["ticks"]) == ("safety stop", 4)
    assert read_log("run")["flags"][-1] & NOT_FINITE
    assert api.replay("run")["matches"]
