"""ONNX tensors whose data is in another file.

For a model given as bytes, onnxruntime reads that file from the current directory, so one policy file and
hash could be several controllers.
"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import external_data_helper

from hil.errors import BadInput
from hil.storage.policy_file import MAX_POLICY_BYTES


def parse_model(model_bytes: bytes, origin: str) -> onnx.ModelProto:
    """Parse without reading external data. `origin` names the model in errors."""
    try:
        return onnx.load_model_from_string(model_bytes)
    except Exception as error:  # protobuf's DecodeError, which onnx does not export
        raise BadInput(f"{origin} is not an ONNX model, or is truncated: {error}") from error


def reject_external_data(model_bytes: bytes, origin: str) -> None:
    if list(_find_external_tensors(parse_model(model_bytes, origin))):
        raise BadInput(
            f"{origin} has weights in an external data file, but a policy must be one self-contained file. "
            f"Embed them with: hil import {shlex.quote(origin)} --observation FEATURES --action-scale N "
            "--out policy.onnx"
        )


def embed_external_data(model: onnx.ModelProto, model_path: Path) -> None:
    """Load every external tensor of `model` from the directory of `model_path`."""
    tensors = list(_find_external_tensors(model))
    try:
        external_byte_count = sum(
            data_info.length or (model_path.parent / data_info.location).stat().st_size
            for data_info in map(external_data_helper.ExternalDataInfo, tensors)
        )
        if external_byte_count > MAX_POLICY_BYTES:
            raise BadInput(
                f"the weights of {model_path} exceed {MAX_POLICY_BYTES >> 20} MiB, the limit for a policy"
            )
        for tensor in tensors:
            external_data_helper.load_external_data_for_tensor(tensor, str(model_path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise BadInput(
            f"{model_path} has an external data file, which must be in the same directory: {error}"
        ) from error


def _find_external_tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Search every field: onnx's search omits sparse tensors, and functions' defaults and initializers."""
    if isinstance(message, onnx.TensorProto):
        if external_data_helper.uses_external_data(message):
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _find_external_tensors(child)
