"""Wrap an imported ONNX graph so that it maps a batch of SI features, and of states, to newtons."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from hil.controllers.import_options import ImportOptions
from hil.controllers.manifest import INPUT_NAME, OUTPUT_NAME, STATE_INPUT_NAME, STATE_OUTPUT_NAME
from hil.controllers.onnx_interface import ModelInput, ModelInterface

_MODEL_PREFIX = "model/"  # prevents collisions between the model's names and the wrapper's
_LOOP_INDEX_NAME = "index"
# The loop condition, and a dummy value: before opset 11 a Loop must have a loop-carried value.
_LOOP_STATE_NAMES = ("going", "idle")


class _GraphBuilder:
    """Collects nodes and constants. Each method returns the name of the tensor that it adds."""

    def __init__(self, first_constant_index: int = 0) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._first_constant_index = first_constant_index

    def add_constant(self, value: Any, dtype: type = np.float32) -> str:
        tensor_name = f"constant{self._first_constant_index + len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), tensor_name))
        return tensor_name

    def add_node(self, operator: str, *operands: str, output_name: str = "", **attributes: Any) -> str:
        output_name = output_name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, operands, [output_name], **attributes))
        return output_name


def wrap_graph(graph: onnx.GraphProto, interface: ModelInterface, options: ImportOptions) -> onnx.GraphProto:
    """Put `graph` in a loop over the batch, which works for any rank, fixed batch size and opset from 7.

    Args:
        graph: The imported model's graph.
        interface: Its inputs and outputs.
        options: The normalization of the observation and the scaling of the action.
    """
    model_graph = compose.add_prefix_graph(graph, _MODEL_PREFIX)
    body_builder = _GraphBuilder()
    _add_observation_nodes(body_builder, interface, options)
    _add_state_nodes(body_builder, interface)
    body_builder.nodes.extend(model_graph.node)
    force = _add_force_nodes(body_builder, interface.action_name, options)
    inputs = [_declare_batch(INPUT_NAME, TensorProto.FLOAT, options.input_size)]
    outputs = [_declare_batch(OUTPUT_NAME, TensorProto.FLOAT, 1)]
    row_outputs = [helper.make_tensor_value_info(force, TensorProto.FLOAT, [1])]
    if state_size := interface.state_size:
        # float64 holds a state of any floating-point type without rounding.
        next_states = [
            _add_flat_output(body_builder, name, TensorProto.DOUBLE) for _, name in interface.states
        ]
        next_state = body_builder.add_node("Concat", *next_states, axis=0)
        inputs.append(_declare_batch(STATE_INPUT_NAME, TensorProto.DOUBLE, state_size))
        outputs.append(_declare_batch(STATE_OUTPUT_NAME, TensorProto.DOUBLE, state_size))
        row_outputs.append(helper.make_tensor_value_info(next_state, TensorProto.DOUBLE, [state_size]))
    loop_body = _build_loop_body(body_builder, model_graph, row_outputs)

    builder = _GraphBuilder(first_constant_index=len(body_builder.constants))
    batch_shape = builder.add_node("Shape", INPUT_NAME, output_name="size")
    row_count = builder.add_node("Gather", batch_shape, builder.add_constant(0, np.int64), output_name="rows")
    true_constant = builder.add_constant(True, np.bool_)
    loop_output_names = ["unused", *(output.name for output in outputs)]
    loop_node = helper.make_node(
        "Loop", [row_count, true_constant, true_constant], loop_output_names, body=loop_body
    )
    return helper.make_graph([*builder.nodes, loop_node], "imported", inputs, outputs, builder.constants)


def _add_observation_nodes(builder: _GraphBuilder, interface: ModelInterface, options: ImportOptions) -> None:
    """Select one row of the batch, normalize it and feed it to the model."""
    row = builder.add_node("Gather", INPUT_NAME, _LOOP_INDEX_NAME)
    for operator, values in (("Sub", options.mean), ("Div", options.std)):
        if values:
            row = builder.add_node(operator, row, builder.add_constant(np.resize(values, options.input_size)))
    if options.clip:
        row = _add_clip_nodes(builder, row, options.clip, options.input_size)
    indices = np.arange(options.input_size).reshape(options.frame_stack, -1)
    stack_indices = indices.T if interface.has_frames_last else indices
    _add_input_nodes(
        builder, interface.observation, row, np.tile(stack_indices.ravel(), interface.batch_size)
    )


def _add_state_nodes(builder: _GraphBuilder, interface: ModelInterface) -> None:
    """Split one row of the policy's state among the model's state inputs."""
    offset = 0
    for state_input, _ in interface.states:
        row = builder.add_node("Gather", STATE_INPUT_NAME, _LOOP_INDEX_NAME)
        _add_input_nodes(builder, state_input, row, offset + np.arange(state_input.size))
        offset += state_input.size


def _add_input_nodes(builder: _GraphBuilder, model_input: ModelInput, row: str, indices: Any) -> None:
    """Feed the elements at `indices` of the vector `row` to `model_input`."""
    shaped_indices = builder.add_constant(indices.reshape(model_input.shape), np.int64)
    values = builder.add_node("Gather", row, shaped_indices)
    builder.add_node(
        "Cast", values, output_name=_MODEL_PREFIX + model_input.name, to=model_input.element_type
    )


def _add_flat_output(builder: _GraphBuilder, output_name: str, element_type: int) -> str:
    values = builder.add_node("Cast", _MODEL_PREFIX + output_name, to=element_type)
    return builder.add_node("Reshape", values, builder.add_constant([-1], np.int64))


def _add_clip_nodes(builder: _GraphBuilder, vector: str, bound: float, size: int) -> str:
    """Clip's signature depends on the opset, and before opset 8 Max and Min do not broadcast."""
    bounded_below = builder.add_node("Max", vector, builder.add_constant([-bound] * size))
    return builder.add_node("Min", bounded_below, builder.add_constant([bound] * size))


def _add_force_nodes(builder: _GraphBuilder, action_name: str, options: ImportOptions) -> str:
    """Convert the first element of the model's output `action_name` to newtons."""
    actions = _add_flat_output(builder, action_name, TensorProto.FLOAT)
    action = builder.add_node("Gather", actions, builder.add_constant([0], np.int64))
    if options.action_clip:
        # This is 0, or NaN for a non-finite action, which must stop the run instead of being clipped.
        zero_or_nan = builder.add_node("Sub", action, action)
        action = builder.add_node(
            "Add", _add_clip_nodes(builder, action, options.action_clip, 1), zero_or_nan
        )
    scaled_action = builder.add_node("Mul", action, builder.add_constant(options.action_scale))
    return builder.add_node("Add", scaled_action, builder.add_constant(options.action_offset))


def _build_loop_body(
    builder: _GraphBuilder, model_graph: onnx.GraphProto, row_outputs: list[onnx.ValueInfoProto]
) -> onnx.GraphProto:
    next_state_names = [builder.add_node("Identity", state_name) for state_name in _LOOP_STATE_NAMES]
    return helper.make_graph(
        builder.nodes,
        "row",
        [
            helper.make_tensor_value_info(_LOOP_INDEX_NAME, TensorProto.INT64, []),
            *map(_declare_boolean, _LOOP_STATE_NAMES),
        ],
        [*map(_declare_boolean, next_state_names), *row_outputs],
        [*builder.constants, *model_graph.initializer],
        sparse_initializer=model_graph.sparse_initializer,
    )


def _declare_batch(tensor_name: str, element_type: int, row_size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor_name, element_type, ["batch", row_size])


def _declare_boolean(tensor_name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor_name, TensorProto.BOOL, [])
