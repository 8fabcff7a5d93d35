"""The baseline for a generation: its forward passes as batched matrix products, in a separate process."""

from functools import partial
from itertools import pairwise

import torch

from hil.config import load_config
from tools.benchmark.measure import measure_rate


@torch.inference_mode()
def measure_forward_passes() -> float:
    """Return the seconds that the forward passes of one `paper` generation take, in the faster layout."""
    config = load_config("paper")
    population_size = config.train.population
    widths = (len(config.observation.features), *config.train.hidden, 1)
    biases = [torch.randn(population_size, 1, width) for width in widths[1:]]
    row_major_weights = [
        torch.randn(population_size, fan_in, fan_out) / fan_in**0.5 for fan_in, fan_out in pairwise(widths)
    ]
    column_major_weights = [weights.mT.contiguous().mT for weights in row_major_weights]
    observations = torch.randn(population_size, 1, widths[0])

    def run_forward_pass(layer_weights: list[torch.Tensor]) -> None:
        activations = observations
        for weights, bias in zip(layer_weights[:-1], biases, strict=False):
            activations = torch.baddbmm(bias, activations, weights).relu_()
        torch.baddbmm(biases[-1], activations, layer_weights[-1]).tanh_()

    passes_per_second = max(
        measure_rate(partial(run_forward_pass, layer_weights), 1)
        for layer_weights in (row_major_weights, column_major_weights)
    )
    return config.tick_count / passes_per_second


if __name__ == "__main__":
    print(measure_forward_passes())
