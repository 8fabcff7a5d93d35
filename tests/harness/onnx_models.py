"""Write small ONNX models as text, and step the policies that are imported from them."""

import re

import onnx

from hil.control.observation import Observation
from hil.controllers.run_request import load_run_request


def parse_model(signature, statements):
    """Parse ONNX's text syntax. Semicolons separate `statements`, and `[1, 2]` is a float32 constant."""
    body = re.sub(
        r"= \[(.*?)\]",
        lambda match: f"= Constant<value = float[{match[1].count(',') + 1}] {{{match[1]}}}>()",
        statements,
    )
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(f"{header} model {signature} {{ {body.replace(';', '\n')} }}")


def compute_step_forces(policy_path, **feature_sequences):
    """Return the forces of one run. Features without a sequence are 0."""
    step_function = load_run_request(policy_path).create_step_function()
    zero_observation = Observation(*[0.0] * len(Observation._fields))
    return [
        step_function(zero_observation._replace(**dict(zip(feature_sequences, values, strict=True))))
        for values in zip(*feature_sequences.values(), strict=True)
    ]
