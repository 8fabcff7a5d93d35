"""Run an imported model on test inputs, and reject it unless its action is a function of the observations."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from hil.controllers.onnx_interface import ModelInput, ModelInterface, format_output_choices
from hil.controllers.onnx_policy import format_inference_error
from hil.errors import BadInput

_PROBE_COUNT = 256
_PROBE_EXPONENT_RANGE = (-5.0, 4.0)  # of 10: from inside a narrow linear range to beyond a wide deadband
_MAX_RESPONSE_DELAY = 32  # ticks

Tensor = NDArray[Any]


class ModelProber:
    """Runs the inference `session` of the model at `path`. Every input sequence starts from a zero state."""

    def __init__(self, session: Any, interface: ModelInterface, path: Path) -> None:
        self._session, self._interface, self._path = session, interface, path
        self._stack_size = interface.observation.size // interface.batch_size
        # An input can pass through every element of the state, one per tick, before it reaches the output.
        self._tick_count = 1 + min(interface.state_size, _MAX_RESPONSE_DELAY)

    def validate_action(self) -> None:
        """Raise unless the action is one deterministic number that depends on the observations."""
        action_name, batch_size = self._interface.action_name, self._interface.batch_size
        stacks = np.zeros((self._tick_count, self._stack_size))
        first_actions, second_actions = (list(self._run_sequence(action_name, stacks)) for _ in range(2))
        if first_actions[0].size != batch_size:
            raise BadInput(
                f"'{action_name}' in {self._path} has shape {list(first_actions[0].shape)} for an input of "
                f"shape {self._interface.observation.shape}; expected one force"
                + (f". If its rows are frames, pass --frame-stack {batch_size}" if batch_size > 1 else "")
            )
        if not np.array_equal(first_actions, second_actions, equal_nan=True):
            raise BadInput(
                f"{self._path} returns different outputs for the same input: export its deterministic action"
            )
        if not self._is_input_dependent(action_name):
            raise BadInput(
                f"the output '{action_name}' of {self._path} does not depend on the input "
                f"'{self._interface.observation.name}': it is {first_actions[0].flat[0]:g} for every "
                f"observation. {self._describe_alternatives()}"
            )

    def _describe_alternatives(self) -> str:
        outputs = self._session.get_outputs()
        excluded_names = {self._interface.action_name, *(name for _, name in self._interface.states)}
        dependent_names = [
            output.name
            for output in outputs
            if output.name not in excluded_names
            and output.type.startswith(("tensor(float", "tensor(double"))
            and self._is_input_dependent(output.name)
        ]
        if not dependent_names:
            return "No --output does: check the weights, and that the export traces the observation"
        choices_text = format_output_choices([output.name for output in outputs], dependent_names)
        return f"Select with --output one that does: {choices_text}"

    def _is_input_dependent(self, output_name: str) -> bool:
        """Compare sequences at the same tick, because a state can change the output without any input."""
        values_by_tick: dict[int, Tensor] = {}
        for stacks in self._generate_probes():
            with suppress(BadInput):  # an operator can fail outside the range that the model was made for
                for tick, value in enumerate(self._run_sequence(output_name, stacks)):
                    if not np.isfinite(value).all():
                        break
                    if not np.array_equal(values_by_tick.setdefault(tick, value), value):
                        return True
        return False

    def _generate_probes(self) -> Iterator[Tensor]:
        generator, shape = np.random.default_rng(0), (self._tick_count, self._stack_size)
        yield np.zeros(shape)
        for index in range(_PROBE_COUNT):
            # Alternate between one magnitude for all elements and one for each.
            exponents = generator.uniform(*_PROBE_EXPONENT_RANGE, self._stack_size if index % 2 else 1)
            yield generator.uniform(-1.0, 1.0, shape) * 10.0**exponents

    def _run_sequence(self, output_name: str, stacks: Tensor) -> Iterator[Tensor]:
        """Yield the output `output_name` for each row of `stacks`."""
        observation_input, states = self._interface.observation, self._interface.states
        output_names = [output_name, *(name for _, name in states)]
        feed = {state_input.name: _fill_input(state_input, np.zeros(1)) for state_input, _ in states}
        for stack in stacks:
            feed[observation_input.name] = _fill_input(observation_input, stack)
            try:
                output, *next_states = self._session.run(output_names, feed)
            except Exception as error:  # onnxruntime's errors have no narrower common base class
                shapes = {name: list(value.shape) for name, value in feed.items()}
                raise BadInput(
                    f"{self._path} does not run on an input of {self._stack_size} features, with the shapes "
                    f"{shapes}: {format_inference_error(error)}"
                ) from error
            for (state_input, state_output_name), next_state in zip(states, next_states, strict=True):
                if next_state.size != state_input.size:
                    raise BadInput(
                        f"--state {state_input.name}:{state_output_name} pairs an input of shape "
                        f"{state_input.shape} with an output of shape {list(next_state.shape)}"
                    )
                feed[state_input.name] = _fill_input(state_input, next_state)
            yield output


def _fill_input(model_input: ModelInput, values: Tensor) -> Tensor:
    """Repeat `values` to the shape of `model_input`, in its type."""
    dtype = helper.tensor_dtype_to_np_dtype(model_input.element_type)
    return np.tile(values.ravel(), model_input.size // values.size).reshape(model_input.shape).astype(dtype)
