"""Match the options of `hil import` to a model's inputs and outputs, and resolve their shapes."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import TensorProto

from hil.controllers.import_options import ImportOptions
from hil.controllers.manifest import MAX_FRAME_COUNT, MAX_STATE_SIZE
from hil.errors import BadInput

_FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_MAX_FIXED_BATCH_SIZE = 4096


class ModelInput(NamedTuple):
    name: str
    element_type: int
    shape: list[int]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class ModelInterface(NamedTuple):
    observation: ModelInput
    batch_size: int  # the copies of the frame stack that fill `observation`
    has_frames_last: bool  # the input is [features, frames], as for a convolution over time
    states: list[tuple[ModelInput, str]]  # each with the name of the output that is its next value
    action_name: str

    @property
    def state_size(self) -> int:
        return sum(state_input.size for state_input, _ in self.states)


def resolve_interface(
    graph: onnx.GraphProto, input_names: list[str], options: ImportOptions, path: Path
) -> ModelInterface:
    """`input_names` are the inputs of `graph` that have no initializer. `path` names the model in errors."""
    inputs = {value_info.name: value_info for value_info in graph.input if value_info.name in input_names}
    outputs = {value_info.name: value_info for value_info in graph.output}
    state_pairs = [_split_state_pair(pair, inputs, outputs, path) for pair in options.state]
    for names in zip(*state_pairs, strict=True):
        if repeated_name := next((name for name in names if names.count(name) > 1), None):
            raise BadInput(f"--state names '{repeated_name}' twice")
    state_outputs = dict(state_pairs)
    observation_input = _select_observation_input(inputs, outputs, state_outputs, path)
    action_name = _select_action_name(list(outputs), list(state_outputs.values()), options.output, path)
    used_outputs = [outputs[name] for name in (action_name, *state_outputs.values())]
    for value_info in (*inputs.values(), *used_outputs):
        if value_info.type.tensor_type.elem_type not in _FLOAT_TYPES:
            raise BadInput(f"'{value_info.name}' in {path} is not a tensor of floating-point numbers")
    interface = ModelInterface(
        *_resolve_observation_input(observation_input, options, path),
        [(_resolve_state_input(inputs[name], path), state_outputs[name]) for name in state_outputs],
        action_name,
    )
    if interface.state_size > MAX_STATE_SIZE:
        raise BadInput(
            f"the --state inputs of {path} have {interface.state_size:,} elements, "
            f"but the limit is {MAX_STATE_SIZE:,}"
        )
    return interface


def format_output_choices(output_names: list[str], selected_names: Iterable[str]) -> str:
    """List `selected_names` with their 1-based indices in `output_names`."""
    return ", ".join(f"{output_names.index(name) + 1} is '{name}'" for name in selected_names)[:300]


def _format_names(input_names: Iterable[str], output_names: Iterable[str]) -> str:
    return f"Its inputs are {', '.join(input_names):.200}; its outputs are {', '.join(output_names):.200}"


def _split_state_pair(
    pair: str, inputs: dict[str, onnx.ValueInfoProto], outputs: dict[str, onnx.ValueInfoProto], path: Path
) -> tuple[str, str]:
    """Try every colon, because TensorFlow's names contain one, as in `h:0`."""
    for index, character in enumerate(pair):
        if character == ":" and pair[:index] in inputs and pair[index + 1 :] in outputs:
            return pair[:index], pair[index + 1 :]
    raise BadInput(
        f"--state {pair:.100} is not IN:OUT, an input and an output of {path}. "
        + _format_names(inputs, outputs)
    )


def _select_observation_input(
    inputs: dict[str, onnx.ValueInfoProto],
    outputs: dict[str, onnx.ValueInfoProto],
    state_outputs: dict[str, str],
    path: Path,
) -> onnx.ValueInfoProto:
    names = [name for name in inputs if name not in state_outputs]
    if not names:
        raise BadInput(f"{path} has no input for the observation" + (" beside --state" if inputs else ""))
    if len(names) > 1:
        free_output_names = [name for name in outputs if name not in state_outputs.values()]
        raise BadInput(
            f"{path} has {len(names)} inputs that no --state names, but a policy takes one observation. "
            "Pass --state IN:OUT for each recurrent state, where OUT is the next value of IN. "
            + _format_names(names, free_output_names or outputs)
        )
    return inputs[names[0]]


def _select_action_name(
    output_names: list[str], state_output_names: list[str], selector: str | int | None, path: Path
) -> str:
    """`selector` is an output's name or 1-based index. None selects the only output that is not a state."""
    candidate_names = [name for name in output_names if name not in state_output_names] or output_names
    if selector is None and len(candidate_names) == 1:
        return candidate_names[0]
    names_by_key = {str(index): name for index, name in enumerate(output_names, 1)}
    names_by_key |= {name: name for name in output_names}
    if selector is None or str(selector) not in names_by_key:
        raise BadInput(
            f"specify with --output which output of {path} is the action: "
            + format_output_choices(output_names, candidate_names)
        )
    return names_by_key[str(selector)]


def _get_declared_shape(value_info: onnx.ValueInfoProto) -> list[int] | None:
    """0 is a dynamic dimension, and None an unknown rank."""
    tensor_type = value_info.type.tensor_type
    if not tensor_type.HasField("shape"):
        return None
    return [max(dimension.dim_value, 0) for dimension in tensor_type.shape.dim]


def _resolve_state_input(value_info: onnx.ValueInfoProto, path: Path) -> ModelInput:
    """A dynamic dimension is taken for the batch."""
    declared_shape = _get_declared_shape(value_info)
    if declared_shape is None:
        raise BadInput(f"the --state input '{value_info.name}' in {path} has no shape: export it with one")
    shape = [size or 1 for size in declared_shape]
    return ModelInput(value_info.name, value_info.type.tensor_type.elem_type, shape)


def _resolve_observation_input(
    value_info: onnx.ValueInfoProto, options: ImportOptions, path: Path
) -> tuple[ModelInput, int, bool]:
    """Return the first three fields of `ModelInterface`."""
    feature_count, frame_count = len(options.observation), options.frame_stack
    declared_shape = _get_declared_shape(value_info)
    if declared_shape is None:
        declared_shape = [0, 0]
    shape = _fill_dynamic_dimensions(declared_shape, feature_count, frame_count)
    is_batched = (
        len(shape) > 1 and math.prod(shape[1:]) == options.input_size and shape[0] <= _MAX_FIXED_BATCH_SIZE
    )
    stack_shape = [size for size in shape[is_batched:] if size > 1]
    has_frames_last = feature_count != frame_count and stack_shape == [feature_count, frame_count]
    is_valid_layout = frame_count == 1 or stack_shape in ([options.input_size], [frame_count, feature_count])
    if math.prod(stack_shape) != options.input_size or not (is_valid_layout or has_frames_last):
        matching_frame_count, remainder = divmod(math.prod(shape[len(shape) > 1 :]), feature_count)
        is_stack = not remainder and frame_count != matching_frame_count <= MAX_FRAME_COUNT
        raise BadInput(
            f"{path} takes an input of shape {[size or 'any' for size in declared_shape]}, "
            f"but --observation lists {feature_count} features"
            + (f" and --frame-stack is {frame_count}" if frame_count > 1 else "")
            + (
                f". If it stacks frames of them, pass --frame-stack {matching_frame_count}"
                if is_stack
                else ""
            )
        )
    model_input = ModelInput(value_info.name, value_info.type.tensor_type.elem_type, shape)
    return model_input, shape[0] if is_batched else 1, has_frames_last


def _fill_dynamic_dimensions(declared_shape: list[int], feature_count: int, frame_count: int) -> list[int]:
    """Give the frames and the features the last dynamic dimensions, unless fixed ones already hold them."""
    shape = [size or 1 for size in declared_shape]
    dynamic_indices = [index for index, size in enumerate(declared_shape) if not size]
    fixed_size, has_frame_dimension = math.prod(shape), len(shape) > 2
    if has_frame_dimension and fixed_size == 1 and declared_shape[-2:] == [0, 0]:
        shape[-2:] = frame_count, feature_count
    elif declared_shape[-1:] == [0] and fixed_size in (1, frame_count):
        shape[-1] = frame_count * feature_count // fixed_size
    elif has_frame_dimension and dynamic_indices and fixed_size == feature_count:
        shape[dynamic_indices[-1]] = frame_count
    return shape
