"""A controller that runs an ONNX policy."""

import re
import shlex
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from hil.config import Config, ConfigSource, Overrides, load_config
from hil.control.linear import Matrix
from hil.control.observation import FEATURE_INDICES, Observation
from hil.control.step import StepFunction
from hil.controllers.base import Controller, ControllerIdentity
from hil.controllers.linearization import LinearizedController, linearize_policy
from hil.controllers.manifest import (
    INPUT_NAME,
    METADATA_KEY,
    OUTPUT_NAME,
    STATE_INPUT_NAME,
    STATE_OUTPUT_NAME,
    check_policy_compatibility,
    parse_manifest,
)
from hil.controllers.policy_function import PolicyFunction, StatefulStepFunction
from hil.errors import BadInput

_ONNXRUNTIME_ERROR_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (\S+:\d+ [^(]*\([^)]*\) )?")


def create_inference_session(model: bytes, origin: str) -> Any:
    # Each external tensor has the key "location". Without that word, the slow import of onnx is unnecessary.
    if b"location" in model:
        from hil.controllers.external_data import reject_external_data

        reject_external_data(model, origin)
    options = onnxruntime.SessionOptions()
    # Worker threads would busy-wait between ticks.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise BadInput(
            f"{origin} is not an ONNX model that can be run: {format_inference_error(error)}"
        ) from error


def format_inference_error(error: Exception) -> str:
    return _ONNXRUNTIME_ERROR_PREFIX.sub("", str(error)).strip()


class OnnxController(Controller):
    """A policy, given the content `model` of its file and a `name` for logs and errors."""

    def __init__(self, model: bytes, name: str) -> None:
        self.identity = ControllerIdentity(name, model)
        self._session = create_inference_session(model, name)
        manifest_text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if manifest_text is None:
            raise BadInput(
                f"{name} has no hil manifest, so its inputs and scale are unknown. Add one with: "
                f"hil import {shlex.quote(name)} --observation x,v,r,e,de,ie --action-scale N "
                "--out policy.onnx"
            )
        self.manifest = manifest = parse_manifest(manifest_text, name)
        self.default_config = manifest.config
        self.is_task_specific = manifest.seed is not None and not manifest.config.train.randomise
        feature_indices = [FEATURE_INDICES[feature] for feature in manifest.features]
        self._function = PolicyFunction(
            self._evaluate_policy, feature_indices, manifest.frame_count, manifest.state_size
        )
        self._validate_graph()

    def __reduce__(self) -> tuple[type[Self], tuple[bytes | None, str]]:
        """An inference session cannot be pickled, so it is created again."""
        return type(self), (self.identity.model, self.identity.name)

    def resolve_config(self, config: ConfigSource | None = None, overrides: Overrides = ()) -> Config:
        name, settings = self.identity.name, self.manifest.config.observation
        base_config = super().resolve_config(config).model_copy(update={"observation": settings})
        resolved_config = load_config(base_config, overrides)
        if resolved_config.observation != settings:
            raise BadInput(
                f"`observation` cannot be changed: the manifest of {name} fixes the policy's inputs"
            )
        check_policy_compatibility(self.manifest, resolved_config, name)
        return resolved_config

    def create_step_function(self, config: Config) -> StepFunction:
        if self._function.frame_count > 1 or self._function.state_size:
            return StatefulStepFunction(self._function)
        # Without a stack and a state to maintain, a tick takes less time.
        select_features = itemgetter(*self._function.feature_indices)
        input_buffer = np.zeros((1, len(self._function.feature_indices)), np.float32)

        def compute_force(observation: Observation) -> float:
            input_buffer[0] = select_features(observation)
            return float(self.compute_forces(input_buffer)[0])

        return compute_force

    def linearize(
        self, config: Config, compute_holding_force: Callable[[float], float], r: float
    ) -> LinearizedController | None:
        return linearize_policy(self._function, config, compute_holding_force, r)

    def compute_forces(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the force in N for each row of `features`, for a policy without recurrent state."""
        forces: NDArray[np.float32] = self._run_session((OUTPUT_NAME,), {INPUT_NAME: features})[0]
        return forces.reshape(-1)

    def _evaluate_policy(self, frames: Matrix, states: Matrix) -> tuple[Matrix, Matrix]:
        features = frames.astype(np.float32)
        if not self.manifest.state_size:
            return self.compute_forces(features).astype(np.float64), states
        forces, next_states = self._run_session(
            (OUTPUT_NAME, STATE_OUTPUT_NAME), {INPUT_NAME: features, STATE_INPUT_NAME: states}
        )
        return forces.reshape(-1).astype(np.float64), next_states

    def _run_session(self, output_names: tuple[str, ...], feed: dict[str, NDArray[Any]]) -> Any:
        try:
            return self._session.run(output_names, feed)
        except Exception as error:  # an operator can fail for some inputs only
            raise BadInput(
                f"inference of {self.identity.name} failed: {format_inference_error(error)}"
            ) from error

    def _validate_graph(self) -> None:
        """Raise unless the graph's inputs and outputs have the sizes in the manifest."""
        name, manifest = self.identity.name, self.manifest
        frames = np.zeros((1, manifest.frame_count * len(manifest.features)))
        states = np.zeros((1, manifest.state_size))
        try:
            forces, next_states = self._evaluate_policy(frames, states)
        except Exception as error:
            raise BadInput(
                f"{name} does not take the features and state that its manifest lists: "
                f"{error.__cause__ or error}"
            ) from error
        if forces.shape != (1,):
            raise BadInput(f"{name} gives {len(forces)} outputs for one observation, not one force")
        if np.shape(next_states) != states.shape:
            raise BadInput(
                f"'{STATE_OUTPUT_NAME}' in {name} has shape {list(np.shape(next_states))}, "
                f"but its manifest's state_size is {manifest.state_size}"
            )
