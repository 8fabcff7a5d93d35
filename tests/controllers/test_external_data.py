"""A policy's bytes alone determine the controller, wherever its graph keeps a tensor."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from hil import api
from hil.controllers.registry import load_controller
from tests.harness.files import write_linear_policy

OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
TENSOR_OWNERS = ["initializer", "sparse", "attribute", "subgraph", "function", "function subgraph"]


def write_bias_file(directory, bias):
    Path(directory, "bias.data").write_bytes(np.float32(bias).tobytes())


def write_external_policy(path, tensor_owner):
    """Write a policy whose bias is in bias.data."""
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "bias")
    external_data_helper.set_external_data(tensor, "bias.data")
    tensor.ClearField("raw_data")
    model = onnx.load(write_linear_policy(path))
    del model.graph.initializer[1]
    nodes = [helper.make_node("Constant", [], ["bias"], value=tensor)]
    if tensor_owner.endswith("subgraph"):
        tensor.name = "branch_bias"
        branch_output = helper.make_tensor_value_info("branch_output", TensorProto.FLOAT, [1])
        branch_nodes = [helper.make_node("Identity", [tensor.name], [branch_output.name])]
        branch = helper.make_graph(branch_nodes, "branch", [], [branch_output], [tensor])
        nodes = [
            helper.make_node("Constant", [], ["condition"], value=numpy_helper.from_array(np.array(True))),
            helper.make_node("If", ["condition"], ["bias"], then_branch=branch, else_branch=branch),
        ]
    if tensor_owner.startswith("function"):
        model.functions.append(helper.make_function("local", "Bias", [], ["bias"], nodes, OPSETS[:1]))
        model.opset_import.append(OPSETS[1])
        nodes = [helper.make_node("Bias", [], ["bias"], domain="local")]
    elif tensor_owner == "initializer":
        model.graph.initializer.append(tensor)
        nodes = []
    elif tensor_owner == "sparse":
        indices = numpy_helper.from_array(np.zeros(1, np.int64))
        sparse_tensor = helper.make_sparse_tensor(tensor, indices, [1])
        nodes = [helper.make_node("Constant", [], ["bias"], sparse_value=sparse_tensor)]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    Path(path).write_bytes(model.SerializeToString())


@pytest.mark.parametrize("tensor_owner", TENSOR_OWNERS)
def test_external_tensor_is_rejected_until_import_embeds_it(hil, tensor_owner):
    Path("export").mkdir()
    write_external_policy("export/model.onnx", tensor_owner)
    write_bias_file("export", 1.0)
    write_bias_file(".", 5.0)
    result = hil("run", "--policy", "export/model.onnx", "--port", "mock", "--fast", "--skip-check")
    assert result.exit_code == 2
    assert "must be one self-contained file" in result.stderr

    api.import_policy("export/model.onnx", observation="r,e,de,ie", action_scale=1, out="policy.onnx")
    Path("export/bias.data").unlink()
    assert load_controller("policy.onnx").compute_forces(np.zeros((1, 4), np.float32)).tolist() == [1.0]


def test_replay_and_report_reject_stored_policy_with_external_data(hil, mocker):
    mocker.patch("hil.reporting.figures.save_figures", return_value=[])
    record = api.run(write_linear_policy("linear.onnx"), "mock", fast=True, duration=1, out="run")
    write_external_policy("run/policy.onnx", "initializer")
    write_bias_file(".", 0.0)
    record["policy_sha256"] = hashlib.sha256(Path("run/policy.onnx").read_bytes()).hexdigest()
    Path("run/run.json").write_text(json.dumps(record))
    result = hil("replay", "run")
    assert result.exit_code == 2
    assert "self-contained" in result.stderr
    assert "self-contained" in api.report("run")["notices"][0]


def test_self_contained_policy_may_mention_location(hil):
    model = onnx.load(write_linear_policy("policy.onnx"))
    model.doc_string = "location"
    onnx.save(model, "policy.onnx")
    assert hil("eval", "--policy", "policy.onnx", "--duration", 1).exit_code == 0


def test_loading_a_bundled_policy_does_not_import_onnx():
    script = (
        "import sys; from hil.controllers.registry import load_controller; "
        "load_controller('best'); sys.exit('onnx' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
