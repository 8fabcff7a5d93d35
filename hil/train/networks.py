"""ReLU networks over one flat parameter tensor, with an explicit backward pass.

At these sizes autograd's overhead exceeds the matrix products. Tests compare every gradient with autograd's.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from hil.train.state import Stateful

_RELU_BACKWARD = torch.ops.aten.threshold_backward.grad_input
# Within one interval Adam's first moment decays by less than 1e5, so none above the threshold underflows.
_DENORMAL_FLUSH_INTERVAL = 100  # steps
_DENORMAL_FLUSH_THRESHOLD = 1e-25


class NetworkLayout(NamedTuple):
    """The parameter order: each layer's weights [input, output] and bias, then the side input's weights.

    The side input is an actor's skip connection, or a critic's action.
    """

    widths: tuple[int, ...]  # from the input to the output
    side_width: int = 0
    side_layer_index: int = 0  # the layer to which the side input is added

    @property
    def block_shapes(self) -> list[tuple[int, int]]:
        layer_shapes = [
            (row_count, fan_out) for fan_in, fan_out in pairwise(self.widths) for row_count in (fan_in, 1)
        ]
        return [*layer_shapes, (self.side_width, self.widths[self.side_layer_index + 1])]

    @property
    def parameter_count(self) -> int:
        return sum(row_count * column_count for row_count, column_count in self.block_shapes)

    def split_parameters(self, parameters: Tensor) -> list[Tensor]:
        """Return a view [member, row, column] of each block."""
        member_count, shapes = len(parameters) // self.parameter_count, self.block_shapes
        blocks = parameters.split_with_sizes(
            [member_count * row_count * column_count for row_count, column_count in shapes]
        )
        return [block.view(member_count, *shape) for block, shape in zip(blocks, shapes, strict=True)]


def initialize_weights(layout: NetworkLayout, generator: torch.Generator, member_count: int = 1) -> Tensor:
    """Return the parameters of `member_count` networks, uniform within 1 / sqrt(fan-in) as in torch.nn."""
    parameters = torch.zeros(member_count * layout.parameter_count)
    fan_ins = [width for width in layout.widths[:-1] for _ in ("weights", "bias")]
    fan_ins.append(max(layout.side_width, 1))
    for block, fan_in in zip(layout.split_parameters(parameters), fan_ins, strict=True):
        bound = 1 / math.sqrt(fan_in)
        block.uniform_(-bound, bound, generator=generator)
    return parameters


class Network(Stateful):
    """An ensemble of networks with one layout. Activations are [member, batch, width]."""

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"flat": "parameters"}

    def __init__(self, layout: NetworkLayout, parameters: Tensor, member_count: int | None = None) -> None:
        """`parameters` is not copied. With `member_count`, only the ensemble's first members are used."""
        self.layout, self.parameters = layout, parameters
        *layer_blocks, self._side_weights = (
            block[:member_count] for block in layout.split_parameters(parameters)
        )
        self._layers = list(zip(layer_blocks[::2], layer_blocks[1::2], strict=True))
        self._transposed_weights = [weights.mT for weights in layer_blocks[::2]]
        self._side_layer_index = layout.side_layer_index if layout.side_width else -1
        self.member_count, self._batch_size = len(self._side_weights), -1

    def _allocate_buffers(self, batch_size: int) -> None:
        """Hidden activations and gradients are reused: allocating them costs as much as a matrix product."""
        hidden_buffers = [
            torch.empty(self.member_count, batch_size, width) for width in self.layout.widths[1:-1]
        ]
        self._batch_size, self._output_buffers = batch_size, [*hidden_buffers, None]
        self._gradient_buffers = [torch.empty_like(buffer) for buffer in hidden_buffers]

    def forward(self, inputs: Tensor, side_inputs: Tensor | None = None) -> Tensor:
        """Return the outputs for `inputs` [1, batch, width]. `side_inputs` defaults to `inputs`."""
        if inputs.shape[1] != self._batch_size:
            self._allocate_buffers(inputs.shape[1])
        if self.member_count > 1:
            inputs = inputs.expand(self.member_count, -1, -1)
            if side_inputs is not None:
                side_inputs = side_inputs.expand(self.member_count, -1, -1)
        self._side_inputs, self._layer_inputs = inputs if side_inputs is None else side_inputs, []
        activations = inputs
        for layer_index, (weights, bias) in enumerate(self._layers):
            self._layer_inputs.append(activations.relu_() if layer_index else activations)
            activations = torch.baddbmm(bias, activations, weights, out=self._output_buffers[layer_index])
            if layer_index == self._side_layer_index:
                activations.baddbmm_(self._side_inputs, self._side_weights)
        return activations

    def compute_side_gradient(self, gradient: Tensor) -> Tensor:
        """Backpropagate `gradient` from the outputs of the last `forward` call to its side inputs."""
        for layer_index in range(len(self._layers) - 1, self._side_layer_index, -1):
            gradient = self._backpropagate_layer(layer_index, gradient)
        return torch.bmm(gradient, self._side_weights.mT)

    def _backpropagate_layer(self, layer_index: int, output_gradient: Tensor) -> Tensor:
        input_gradient = self._gradient_buffers[layer_index - 1]
        torch.bmm(output_gradient, self._transposed_weights[layer_index], out=input_gradient)
        _RELU_BACKWARD(input_gradient, self._layer_inputs[layer_index], 0, grad_input=input_gradient)
        return input_gradient


class Adam(Stateful):
    """Adam for one tensor. A `torch.optim.Optimizer` would import torch's compiler, which takes seconds."""

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        "_mean": "_first_moment",
        "_square": "_second_moment",
        "_steps": "_step_count",
    }

    def __init__(self, parameters: Tensor, learning_rate: float) -> None:
        self._parameters, self.learning_rate = parameters, learning_rate
        self.gradient, self._first_moment, self._second_moment = torch.zeros(3, len(parameters))
        self._step_count = torch.zeros(())

    def apply_gradient(self) -> None:
        """Take one optimizer step with the current `gradient`."""
        adam(
            [self._parameters],
            [self.gradient],
            [self._first_moment],
            [self._second_moment],
            [],
            [self._step_count],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        # The moments of a dead ReLU decay into denormals, which are many times slower. Flush-to-zero
        # cannot be enabled in torch's own threads.
        if self._step_count.item() % _DENORMAL_FLUSH_INTERVAL == 0:
            for moment in (self._first_moment, self._second_moment):
                moment.copy_(moment.hardshrink(_DENORMAL_FLUSH_THRESHOLD))


class TrainableNetwork(Network):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {
        **Network.checkpoint_attributes,
        "optimiser": "optimizer",
    }

    def __init__(self, layout: NetworkLayout, parameters: Tensor, learning_rate: float) -> None:
        super().__init__(layout, parameters)
        self.optimizer = Adam(parameters, learning_rate)
        self._block_gradients = layout.split_parameters(self.optimizer.gradient)

    def backward_and_step(self, gradient: Tensor) -> None:
        """Backpropagate the loss `gradient` at the outputs of the last `forward` call, and step Adam."""
        block_gradients = self._block_gradients
        for layer_index in range(len(self._layers) - 1, -1, -1):
            torch.bmm(self._layer_inputs[layer_index].mT, gradient, out=block_gradients[2 * layer_index])
            torch.sum(gradient, 1, keepdim=True, out=block_gradients[2 * layer_index + 1])
            if layer_index == self._side_layer_index:
                torch.bmm(self._side_inputs.mT, gradient, out=block_gradients[-1])
            if layer_index:
                gradient = self._backpropagate_layer(layer_index, gradient)
        self.optimizer.apply_gradient()

    def fit_targets(self, inputs: Tensor, side_inputs: Tensor | None, targets: Tensor) -> None:
        """Take one optimizer step on each member's mean squared error."""
        self.backward_and_step(self.forward(inputs, side_inputs).sub_(targets).mul_(2 / targets.shape[1]))
