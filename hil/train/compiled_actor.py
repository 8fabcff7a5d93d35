"""An actor's compiled forward pass, for a sequence of single observations.

Few ReLUs of the first layer change state within an episode. While none does, the second layer is an affine
function of the observation. It is cached, as it is far cheaper than the product of two wide layers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.train.actors import ActorArchitecture
from hil.train.jit import compile_kernel, register_fastmath_subroutine
from hil.train.normalization import Float32Array

# Bounds on a stochastic actor's log standard deviation. They are defined here because Numba invalidates its
# cache of `compute_single_action` only when this file changes.
LOG_STD_MIN, LOG_STD_MAX = -10.0, 2.0

_ZERO, _ONE = np.float32(0.0), np.float32(1.0)
_MIN_CACHE_WIDTH_RATIO = 8  # of the first layer to the observation; below it, the affine cache is slower
_MAX_CACHE_UPDATES_PER_UNIT = 16  # then the cache is reset, which bounds its rounding error


class ActorWorkspace(NamedTuple):
    """An actor's architecture and the buffers of its forward pass. Each thread needs its own."""

    widths: NDArray[np.int64]
    has_skip_connection: bool
    is_clipped: bool
    is_stochastic: bool
    uses_affine_cache: bool
    inputs: Float32Array
    actions: Float32Array
    activations: Float32Array  # [2, max(widths)]; the layers alternate between the rows
    affine_cache: Float32Array  # weights and bias, in the layout of a layer
    cached_relu_mask: Float32Array  # 1 for each first-layer unit that is active in the cache
    # Per unit, the corrections since its last cache update. The last element counts the cache updates.
    correction_counts: NDArray[np.int32]


def allocate_workspace(architecture: ActorArchitecture) -> ActorWorkspace:
    widths = architecture.layout.widths
    uses_affine_cache = len(widths) > 3 and widths[1] >= _MIN_CACHE_WIDTH_RATIO * widths[0]
    return ActorWorkspace(
        np.array(widths),
        architecture.layout.side_width > 0,
        architecture.is_clipped,
        architecture.is_stochastic,
        uses_affine_cache,
        inputs=np.zeros(widths[0], np.float32),
        actions=np.zeros(architecture.action_dim, np.float32),
        activations=np.zeros((2, max(widths)), np.float32),
        affine_cache=np.zeros((widths[0] + 1) * widths[2] if uses_affine_cache else 0, np.float32),
        cached_relu_mask=np.zeros(widths[1], np.float32),
        correction_counts=np.zeros(widths[1] + 1, np.int32),
    )


@register_fastmath_subroutine
def _add_scaled_row(outputs: Float32Array, factor: np.float32, row: Float32Array) -> None:
    for column in range(len(outputs)):
        outputs[column] += factor * row[column]


@register_fastmath_subroutine
def _add_matrix_product(outputs: Float32Array, inputs: Float32Array, weights: Float32Array) -> None:
    row_count, column_count = len(inputs), len(outputs)
    if column_count == 1:
        dot_product = _ZERO
        for row in range(row_count):
            dot_product += inputs[row] * weights[row]
        outputs[0] += dot_product
        return
    # Unrolling by three rows saves two thirds of the loads and stores of `outputs`.
    for row in range(0, row_count - 2, 3):
        input_0, input_1, input_2 = inputs[row], inputs[row + 1], inputs[row + 2]
        row_0 = weights[row * column_count :]
        row_1 = row_0[column_count:]
        row_2 = row_1[column_count:]
        for column in range(column_count):
            outputs[column] += input_0 * row_0[column] + input_1 * row_1[column] + input_2 * row_2[column]
    for row in range(row_count - row_count % 3, row_count):
        _add_scaled_row(outputs, inputs[row], weights[row * column_count :])


@register_fastmath_subroutine
def _apply_linear_layer(outputs: Float32Array, inputs: Float32Array, parameters: Float32Array) -> None:
    bias = parameters[len(inputs) * len(outputs) :]
    for column in range(len(outputs)):
        outputs[column] = bias[column]
    _add_matrix_product(outputs, inputs, parameters)


@register_fastmath_subroutine
def reset_affine_cache(workspace: ActorWorkspace, actor_weights: Float32Array) -> None:
    """Reset the cache to the state with every unit inactive. Required whenever `actor_weights` change."""
    if workspace.uses_affine_cache:
        input_count, unit_count, output_count = workspace.widths[0], workspace.widths[1], workspace.widths[2]
        workspace.affine_cache[:] = 0.0
        workspace.cached_relu_mask[:] = 0.0
        workspace.correction_counts[:] = 0
        _add_scaled_row(
            workspace.affine_cache[input_count * output_count :],
            _ONE,
            actor_weights[(input_count + 1) * unit_count + unit_count * output_count :],
        )


@register_fastmath_subroutine
def _apply_cached_layer(
    workspace: ActorWorkspace,
    outputs: Float32Array,
    preactivations: Float32Array,
    actor_weights: Float32Array,
) -> None:
    """Compute the second layer from the cache and the first layer's `preactivations`.

    Each unit whose state differs from the cache adds a correction. If that persists, the cache is updated.
    """
    input_count, unit_count, output_count = len(workspace.inputs), len(preactivations), len(outputs)
    relu_mask = workspace.cached_relu_mask
    if workspace.correction_counts[unit_count] > _MAX_CACHE_UPDATES_PER_UNIT * unit_count:
        reset_affine_cache(workspace, actor_weights)
    _apply_linear_layer(outputs, workspace.inputs, workspace.affine_cache)
    mismatch_count = _ZERO
    for unit in range(unit_count):
        mismatch_count += abs((_ONE if preactivations[unit] > _ZERO else _ZERO) - relu_mask[unit])
    for unit in range(unit_count):
        if mismatch_count == _ZERO:
            break
        mask_change = (_ONE if preactivations[unit] > _ZERO else _ZERO) - relu_mask[unit]
        if mask_change == _ZERO:
            continue
        mismatch_count -= _ONE
        outgoing_weights = actor_weights[(input_count + 1) * unit_count + unit * output_count :]
        _add_scaled_row(outputs, mask_change * preactivations[unit], outgoing_weights)
        workspace.correction_counts[unit] += 1
        if workspace.correction_counts[unit] > input_count:  # they have now cost as much as a cache update
            for row in range(input_count + 1):
                _add_scaled_row(
                    workspace.affine_cache[row * output_count : (row + 1) * output_count],
                    mask_change * actor_weights[row * unit_count + unit],
                    outgoing_weights,
                )
            relu_mask[unit] += mask_change
            workspace.correction_counts[unit] = 0
            workspace.correction_counts[unit_count] += 1


@register_fastmath_subroutine
def compute_action(workspace: ActorWorkspace, actor_weights: Float32Array, noise: Float32Array) -> None:
    """Map `workspace.inputs` to `workspace.actions`, in [-1, 1].

    A stochastic actor adds std * `noise` before squashing. A deterministic one adds `noise` afterwards.
    """
    activations, offset, output_layer_index = workspace.inputs, 0, len(workspace.widths) - 2
    for layer_index in range(output_layer_index + 1):
        outputs = workspace.activations[layer_index % 2, : workspace.widths[layer_index + 1]]
        if layer_index == 1 and workspace.uses_affine_cache:
            _apply_cached_layer(workspace, outputs, activations, actor_weights)
        else:
            if layer_index:
                for unit in range(len(activations)):
                    activations[unit] = activations[unit] if activations[unit] > _ZERO else _ZERO
            _apply_linear_layer(outputs, activations, actor_weights[offset:])
        offset += (len(activations) + 1) * len(outputs)
        activations = outputs
    if workspace.has_skip_connection:
        _add_matrix_product(activations, workspace.inputs, actor_weights[offset:])
    action_dim = len(workspace.actions)
    for index in range(action_dim):
        raw_action, action_noise = float(activations[index]), float(noise[index])
        if workspace.is_stochastic:
            log_std = min(max(activations[action_dim + index], LOG_STD_MIN), LOG_STD_MAX)
            raw_action += action_noise * math.exp(log_std)
            action_noise = 0.0
        action = min(max(raw_action, -1.0), 1.0) if workspace.is_clipped else math.tanh(raw_action)
        workspace.actions[index] = min(max(action + action_noise, -1.0), 1.0)


@compile_kernel
def compute_single_action(
    workspace: ActorWorkspace,
    actor_weights: Float32Array,
    inputs: Float32Array,
    noise: Float32Array,
    is_episode_start: bool,
) -> None:
    """Call `compute_action` on the normalized observation `inputs`, from a loop in Python."""
    if is_episode_start:
        reset_affine_cache(workspace, actor_weights)
    for index in range(len(inputs)):
        workspace.inputs[index] = inputs[index]
    compute_action(workspace, actor_weights, noise)
