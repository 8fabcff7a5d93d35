import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

from hil.controllers.onnx_policy import OnnxController
from tests.harness.onnx_models import parse_model

WEIGHTS = np.array([0.1, 1.2, 0.5])  # on r, e, de: a stable PD controller, in units of 10 N
OBSERVATIONS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def build_model(
    shape=("batch", 3),
    dtype=np.float32,
    opset=17,
    ir_version=8,
    final_operator="Identity",
    extra_outputs=(),
    has_weight_inputs=False,
):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    batch_size = shape[0] if shape and len(shape) > 1 and isinstance(shape[0], int) and shape[0] != 3 else 1
    constants = [
        numpy_helper.from_array(WEIGHTS.astype(dtype)[:, None], "w"),
        numpy_helper.from_array(np.array([batch_size, 3]), "flat"),
    ]
    inputs = [helper.make_tensor_value_info("observation", element_type, shape)]
    if has_weight_inputs:
        inputs += [
            helper.make_tensor_value_info(constant.name, constant.data_type, constant.dims)
            for constant in constants
        ]
    nodes = [
        helper.make_node("Reshape", ["observation", "flat"], ["row"]),
        helper.make_node("MatMul", ["row", "w"], ["z"]),
        helper.make_node(final_operator, ["z"], ["force"]),
        *(helper.make_node("Neg", ["z"], [output_name]) for output_name in extra_outputs),
    ]
    outputs = [
        helper.make_tensor_value_info(output_name, element_type, None)
        for output_name in (*extra_outputs, "force")
    ]
    graph = helper.make_graph(nodes, "model", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)


def import_model(hil, model=None, *options, observation="r,e,de"):
    if model:
        onnx.save(model, "model.onnx")
    required_options = ("--observation", observation, "--action-scale", 10, "--out", "p.onnx")
    return hil("import", "model.onnx", *required_options, *options)


def compute_policy_forces():
    return OnnxController(Path("p.onnx").read_bytes(), "p.onnx").compute_forces(OBSERVATIONS)


@pytest.mark.parametrize(
    "model_options",
    [
        {},
        {"shape": (1, 1, 1, 3), "opset": 8, "ir_version": 3, "has_weight_inputs": True},
        {"shape": (3,)},
        {"shape": (3, 1)},
        {"shape": (1, 3), "opset": 7},
        {"shape": (4, 3)},
        {"shape": ("batch", "width")},
        {"shape": None},
        {"dtype": np.float64, "opset": 21, "ir_version": 10},
    ],
    ids=str,
)
def test_imported_model_computes_forces_for_whole_batch(hil, model_options):
    assert import_model(hil, build_model(**model_options)).exit_code == 0
    assert compute_policy_forces() == pytest.approx(10 * OBSERVATIONS @ WEIGHTS, abs=1e-5)


def test_normalization_and_offset_are_embedded_in_graph(hil):
    options = ("--mean", "[-1.5 0 0.1]", "--std", "2, 0.5, 1", "--clip", 1.5, "--action-offset", 2)
    assert import_model(hil, build_model(), *options).exit_code == 0
    normalized_observations = np.clip((OBSERVATIONS - [-1.5, 0, 0.1]) / [2, 0.5, 1], -1.5, 1.5)
    assert compute_policy_forces() == pytest.approx(10 * normalized_observations @ WEIGHTS + 2, abs=1e-5)


def test_features_are_passed_in_declared_order(hil):
    import_model(hil, build_model(), observation="X, ie ,V")
    hil("eval", "--policy", "p.onnx", "--duration", 1, "--out", "run")
    log = pd.read_csv("run/log.csv")
    assert log.u_policy.to_numpy() == pytest.approx(10 * log[["x", "ie", "v"]].to_numpy() @ WEIGHTS, abs=1e-4)


@pytest.mark.parametrize(("output_selector", "sign"), [("force", 1), (3, 1), (1, -1)])
def test_multiple_outputs_require_output_option(hil, output_selector, sign):
    result = import_model(hil, build_model(extra_outputs=("value", "log_prob")))
    assert result.exit_code == 2
    assert "3 is 'force'" in result.stderr
    assert import_model(hil, None, "--output", output_selector).exit_code == 0
    assert compute_policy_forces() == pytest.approx(sign * 10 * OBSERVATIONS @ WEIGHTS, abs=1e-5)


def test_external_weights_are_embedded(hil):
    onnx.save(build_model(), "model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    assert import_model(hil).exit_code == 0
    Path("w.data").unlink()
    assert compute_policy_forces() == pytest.approx(10 * OBSERVATIONS @ WEIGHTS, abs=1e-5)
    assert "external data file" in import_model(hil).stderr


@pytest.mark.parametrize(
    ("model_options", "options", "expected_message"),
    [
        ({"ir_version": 99}, (), "IR version"),
        ({"final_operator": "UnknownOperator"}, (), "UnknownOperator"),
        ({"final_operator": "RandomNormalLike"}, (), "deterministic"),
        ({}, ("--observation", "x,v"), "lists 2 features"),
        ({"shape": None}, ("--observation", "x,v"), "does not run on an input of 2"),
        ({}, ("--observation", "x,v,speed"), "speed"),
        ({}, ("--observation", "x,v,x"), "twice"),
        ({}, ("--action-scale", "nan"), "action_scale"),
        ({}, ("--action-scale", 0), "must not be 0"),
        ({}, ("--std", "1,0,1"), "std"),
        ({}, ("--mean", "0,5;1,5;2,5"), "6 numbers for 3 features"),
    ],
)
def test_invalid_import_reports_cause_and_writes_no_file(hil, model_options, options, expected_message):
    result = import_model(hil, build_model(**model_options), *options)
    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert not Path("p.onnx").exists()


@pytest.mark.parametrize("byte_count", [0, 60])
def test_truncated_file_is_rejected(hil, byte_count):
    Path("model.onnx").write_bytes(build_model().SerializeToString()[:byte_count])
    result = import_model(hil)
    assert result.exit_code == 2
    assert "not an ONNX model" in result.stderr


def test_manifest_records_command_without_default_options(hil):
    assert (
        import_model(hil, build_model(), "--clip", 5, "--std", "2 1 1", "--action-offset", 0).exit_code == 0
    )
    manifest = json.loads(onnx.load("p.onnx").metadata_props[0].value)
    assert manifest["command"] == (
        "hil import model.onnx --observation=r,e,de --action-scale=10.0 --std=2.0,1.0,1.0 --clip=5.0"
    )


def test_import_does_not_overwrite_existing_file(hil):
    Path("p.onnx").write_text("existing content")
    assert import_model(hil, build_model()).exit_code == 2
    assert Path("p.onnx").read_text() == "existing content"


def test_run_rejects_model_without_manifest_and_suggests_import(hil):
    onnx.save(build_model(), "model.onnx")
    result = hil("run", "--policy", "model.onnx", "--port", "mock", "--fast")
    assert result.exit_code == 2
    assert "hil import model.onnx --observation" in result.stderr


def test_discrete_action_is_rejected(hil):
    model = build_model(final_operator="ArgMax")
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    assert "floating-point" in import_model(hil, model).stderr


@pytest.mark.parametrize("opset", [7, 17])
def test_action_is_clipped_before_scale_and_offset(hil, opset):
    assert (
        import_model(hil, build_model(opset=opset), "--action-clip", 0.4, "--action-offset", 2).exit_code == 0
    )
    actions = OBSERVATIONS @ WEIGHTS
    assert actions.min() < -0.4 < np.abs(actions).min() < 0.4 < actions.max()
    assert compute_policy_forces() == pytest.approx(10 * actions.clip(-0.4, 0.4) + 2, abs=1e-5)


def test_action_clip_does_not_hide_non_finite_action(hil):
    import_model(hil, build_model(final_operator="Log"), "--action-clip", 1)
    policy = OnnxController(Path("p.onnx").read_bytes(), "p.onnx")
    assert np.isnan(policy.compute_forces(np.float32([[0, 0, 0], [-1, -1, -1]]))).all()


@pytest.mark.parametrize(
    "statements",
    [
        "version = Constant<value = float[1] {3}>()",
        "zero = [0, 0]; version = MatMul(obs, zero)",
        "version = Softmax(action)",
    ],
)
def test_output_that_ignores_input_is_rejected_with_alternative(hil, statements):
    model = parse_model(
        "(float[2] obs) => (float[1] version, float[1] action)",
        f"w = [4, 1]; z = MatMul(obs, w); one = [1]; action = Mul(z, one); {statements}",
    )
    result = import_model(hil, model, "--output", 1, observation="e,de")
    assert result.exit_code == 2
    assert "'version' of model.onnx does not depend on the input 'obs'" in result.stderr
    assert "--output one that does: 2 is 'action'" in result.stderr
    assert not Path("p.onnx").exists()
    assert import_model(hil, None, "--output", 2, observation="e,de").exit_code == 0


@pytest.mark.parametrize(
    "statements",
    [
        pytest.param("w = [1e6]; z = Mul(obs, w); action = Tanh(z)", id="saturation"),
        pytest.param("action = Shrink<lambd = 500.0>(obs)", id="deadband"),
        pytest.param("w = [1.5]; z = Sub(obs, w); action = Relu(z)", id="one-sided"),
        pytest.param("z = Abs(obs); action = Div(obs, z)", id="undefined at zero"),
    ],
)
def test_output_that_is_only_locally_constant_is_accepted(hil, statements):
    model = parse_model("(float[1] obs) => (float[1] action)", statements)
    assert import_model(hil, model, observation="e").exit_code == 0
