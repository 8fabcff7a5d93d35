"""Validate an ONNX model from another tool, and convert it to a policy file."""

from pathlib import Path
from typing import TypedDict

from onnx import helper

from hil.config import Config, load_config
from hil.controllers.external_data import embed_external_data, parse_model
from hil.controllers.import_options import ImportOptions
from hil.controllers.manifest import METADATA_KEY, build_manifest
from hil.controllers.onnx_interface import resolve_interface
from hil.controllers.onnx_policy import OnnxController, create_inference_session
from hil.controllers.onnx_probing import ModelProber
from hil.controllers.onnx_wrapper import wrap_graph
from hil.storage.files import write_new_file
from hil.storage.policy_file import read_policy_file

_MIN_IR_VERSION = 4  # earlier versions require every initializer to be a graph input
_DEFAULT_OPSET_VERSION = 13


class ImportResult(TypedDict):
    policy: str  # the path of the new file
    features: list[str]
    frame_count: int
    state_size: int  # the number of elements in all recurrent states
    period: float
    limits: dict[str, float]  # the configuration's `limits` section


def import_model(model_path: Path, options: ImportOptions, config: Config, output_path: Path) -> ImportResult:
    """Convert the model at `model_path` to a policy for the rig in `config`, and create `output_path`."""
    policy_config = load_config(config, {"observation.features": options.observation})
    policy_bytes = _convert_model(model_path, options, policy_config)
    manifest = OnnxController(policy_bytes, f"the import of {model_path}").manifest  # raises if it is invalid
    output_path.parent.mkdir(parents=True, exist_ok=True)
    write_new_file(output_path, policy_bytes)
    return {
        "policy": str(output_path),
        "features": list(manifest.features),
        "frame_count": manifest.frame_count,
        "state_size": manifest.state_size,
        "period": manifest.period,
        "limits": manifest.limits.model_dump(mode="json"),
    }


def _convert_model(path: Path, options: ImportOptions, config: Config) -> bytes:
    model = parse_model(read_policy_file(path), str(path))
    embed_external_data(model, path)
    session = create_inference_session(model.SerializeToString(), str(path))
    # Unlike the graph, the session omits initializers that are listed as inputs.
    input_names = [session_input.name for session_input in session.get_inputs()]
    interface = resolve_interface(model.graph, input_names, options, path)
    ModelProber(session, interface, path).validate_action()

    manifest = build_manifest(config, command=options.format_command(path.name)).model_copy(
        update={"frame_count": options.frame_stack, "state_size": interface.state_size}
    )
    model.graph.CopyFrom(wrap_graph(model.graph, interface, options))
    model.ir_version = max(model.ir_version, _MIN_IR_VERSION)
    if all(opset.domain not in ("", "ai.onnx") for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", _DEFAULT_OPSET_VERSION))
    helper.set_model_props(model, {METADATA_KEY: manifest.model_dump_json()})
    policy_bytes: bytes = model.SerializeToString()
    return policy_bytes
