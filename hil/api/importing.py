"""`import_policy`."""

from collections.abc import Sequence
from pathlib import Path

from hil.config import ConfigSource, Overrides, load_config
from hil.config.loading import validate_model
from hil.controllers.import_options import ImportOptions
from hil.controllers.onnx_import import ImportResult, import_model
from hil.storage.files import PathSource


def import_policy(
    model: PathSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    observation: str | Sequence[str],
    action_scale: float,
    out: PathSource,
    output: str | int | None = None,
    action_offset: float = 0.0,
    mean: str | Sequence[float] | None = None,
    std: str | Sequence[float] | None = None,
    clip: float | None = None,
    action_clip: float | None = None,
    frame_stack: int = 1,
    state: str | Sequence[str] = (),
) -> ImportResult:
    """Write a policy file for a model from another tool.

    Its force is action_scale * clip(model(clip((observation - mean) / std))) + action_offset.

    Args:
        model: An ONNX file exported by another tool.
        config: The rig that the model was trained for: a built-in configuration name, a YAML file or a
            `Config`. None selects `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        observation: The model's input features in order, as a sequence or a comma-separated string.
        action_scale: Newtons per unit of the model's output.
        out: The policy file to create. It must not exist.
        output: The name or 1-based index of the action output. Required if the model has several outputs.
        action_offset: Newtons added after scaling.
        mean: Subtracted from the observation: one value per feature, or per feature of every frame. None
            subtracts nothing.
        std: Divides the observation after `mean`, with either number of values. None disables the division.
        clip: The bound on the magnitude of each normalized feature. None disables clipping.
        action_clip: The bound on the magnitude of the model's output, before `action_scale`. None
            disables it.
        frame_stack: The number of consecutive observations that the model takes, oldest first.
        state: `"IN:OUT"` for each recurrent state: the names of an input and of the output that is its next
            value. Every run starts with a state of zeros.

    Returns:
        The path of the policy, and the features, frame count, state size, period and limits in its manifest.
    """
    option_values = {
        "observation": observation,
        "action_scale": action_scale,
        "action_offset": action_offset,
        "output": output,
        "mean": mean,
        "std": std,
        "clip": clip,
        "action_clip": action_clip,
        "frame_stack": frame_stack,
        "state": state,
    }
    options = validate_model(ImportOptions, option_values, "cannot import")
    return import_model(Path(model), options, load_config(config, overrides), Path(out))
