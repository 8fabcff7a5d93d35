"""Write test policies, and read CSV logs independently of the package's reader."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from hil.config import load_config
from hil.controllers.manifest import INPUT_NAME, METADATA_KEY, OUTPUT_NAME, build_manifest

STABLE_PID_GAINS = {"r": 1.0, "e": 12.0, "de": 5.0, "ie": 6.0}


def write_linear_policy(path, gains=STABLE_PID_GAINS, bias=0.0, overrides=None, manifest=None):
    """Write an ONNX policy whose force is `bias` plus the features times their `gains`.

    Its manifest is that of `default` with `overrides`, unless `manifest` gives the text ("" for none).
    """
    config = load_config(None, {"observation.features": list(gains), **(overrides or {})})
    graph = helper.make_graph(
        [helper.make_node("Gemm", [INPUT_NAME, "gains", "bias"], [OUTPUT_NAME])],
        "linear",
        [helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, ["batch", len(gains)])],
        [helper.make_tensor_value_info(OUTPUT_NAME, TensorProto.FLOAT, ["batch", 1])],
        [
            numpy_helper.from_array(np.array([[gain] for gain in gains.values()], np.float32), "gains"),
            numpy_helper.from_array(np.array([bias], np.float32), "bias"),
        ],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    manifest_text = build_manifest(config).model_dump_json() if manifest is None else manifest
    helper.set_model_props(model, {METADATA_KEY: manifest_text} if manifest_text else {})
    Path(path).write_bytes(model.SerializeToString())
    return path


def read_csv(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="ascii", ndmin=1)


def read_log(run_directory):
    return read_csv(Path(run_directory, "log.csv"))
