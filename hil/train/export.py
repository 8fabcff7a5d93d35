"""Export the best actor of a checkpoint as a self-contained ONNX model."""

import json

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from hil import __version__
from hil.config.migrations import MANIFEST_FORMAT, VERSION_KEY
from hil.controllers.manifest import INPUT_NAME, METADATA_KEY, OUTPUT_NAME, build_manifest
from hil.controllers.onnx_policy import create_inference_session
from hil.errors import CheckFailed
from hil.train.actors import ActorArchitecture, predict_actions
from hil.train.checkpoint import OBSERVATION_LAYOUT_KEY, Checkpoint
from hil.train.learners.registry import build_actor_architecture
from hil.train.normalization import Float32Array, Normalization

_OPSET_VERSION, _IR_VERSION = 17, 8  # supported by every onnxruntime version that hil accepts
_GYMNASIUM_OUTPUT_NAME = "action"
_TEST_INPUT_COUNT = 512
_RELATIVE_TOLERANCE = 1e-3  # of the action bound


def serialize_policy(checkpoint: Checkpoint) -> bytes:
    """Return the ONNX model, after verifying that onnxruntime reproduces the torch actor's actions."""
    job, normalization = checkpoint.job, checkpoint.normalization
    architecture = build_actor_architecture(job.config.train, normalization)
    actor_weights = torch.from_numpy(checkpoint.best_actor)
    output_name = OUTPUT_NAME if job.environment_id is None else _GYMNASIUM_OUTPUT_NAME
    model = _build_model(architecture, normalization, actor_weights, output_name)
    helper.set_model_props(model, {METADATA_KEY: _serialize_manifest(checkpoint)})
    model_bytes: bytes = model.SerializeToString()
    _verify_model(model_bytes, architecture, normalization, actor_weights)
    return model_bytes


def _serialize_manifest(checkpoint: Checkpoint) -> str:
    config, environment_id, command = checkpoint.job
    notes = {"algo": config.train.algo, "iteration": checkpoint.best_iteration}
    if environment_id is None:
        return build_manifest(config, seed=config.train.seed, command=command, **notes).model_dump_json()
    manifest = {
        VERSION_KEY: MANIFEST_FORMAT.version,
        "hil_version": __version__,
        "environment": environment_id,
        "train": config.train.model_dump(),
        "command": command,
        "notes": notes,
    }
    if checkpoint.observation_layout:
        manifest[OBSERVATION_LAYOUT_KEY] = checkpoint.observation_layout
    return json.dumps(manifest)


def _verify_model(
    model_bytes: bytes, architecture: ActorArchitecture, normalization: Normalization, actor_weights: Tensor
) -> None:
    inputs = np.random.default_rng(0).standard_normal((_TEST_INPUT_COUNT, normalization.observation_dim))
    inputs *= np.logspace(-3, 0, _TEST_INPUT_COUNT)[:, None]
    observations = (normalization.observation_offset + inputs / normalization.observation_scale).astype(
        np.float32
    )
    session = create_inference_session(model_bytes, "the exported actor")
    (actual_actions,) = session.run(None, {INPUT_NAME: observations})
    expected_actions = predict_actions(architecture, normalization, actor_weights, observations)
    relative_error = np.abs(
        (actual_actions - expected_actions) / np.maximum(normalization.action_scale, 1e-9)
    ).max()
    if not relative_error <= _RELATIVE_TOLERANCE:
        raise CheckFailed(
            f"the exported actor differs from the trained one by {relative_error:.2g} of the action bound, "
            f"and the tolerance is {_RELATIVE_TOLERANCE:g}"
        )


def _build_model(
    architecture: ActorArchitecture, normalization: Normalization, actor_weights: Tensor, output_name: str
) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    initializers: list[TensorProto] = []

    def add_node(operator: str, *operands: str | Float32Array, result_name: str = "") -> str:
        operand_names = []
        for operand in operands:
            if not isinstance(operand, str):
                initializers.append(numpy_helper.from_array(operand, f"constant{len(initializers)}"))
            operand_names.append(operand if isinstance(operand, str) else initializers[-1].name)
        result_name = result_name or f"{operator.lower()}{len(nodes)}"
        nodes.append(helper.make_node(operator, operand_names, [result_name]))
        return result_name

    *layer_blocks, skip_weights = (
        block[0].numpy() for block in architecture.layout.split_parameters(actor_weights)
    )
    activations = inputs = add_node(
        "Mul", add_node("Sub", INPUT_NAME, normalization.observation_offset), normalization.observation_scale
    )
    for layer_index, (weights, bias) in enumerate(zip(layer_blocks[::2], layer_blocks[1::2], strict=True)):
        if layer_index:
            activations = add_node("Relu", activations)
        activations = add_node("Gemm", activations, weights, bias[0])
    if architecture.layout.side_width:
        activations = add_node("Gemm", inputs, skip_weights, activations)
    if architecture.is_clipped:
        actions = add_node("Clip", activations, np.array(-1, np.float32), np.array(1, np.float32))
    else:
        actions = add_node("Tanh", activations)
    scaled_actions = add_node("Mul", actions, normalization.action_scale)
    add_node("Add", scaled_actions, normalization.action_offset, result_name=output_name)

    input_shape = ("batch", normalization.observation_dim)
    output_shape = ("batch", normalization.action_dim)
    graph = helper.make_graph(
        nodes,
        "actor",
        [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, output_shape)],
        initializers,
    )
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
        ir_version=_IR_VERSION,
        producer_name="hil",
        producer_version=__version__,
    )
