"""The process-wide random generators of Python, NumPy and torch, from which many environments draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_global_rngs(seed: int) -> None:
    """Derive a separate stream for each generator from `seed`, which may exceed 32 bits."""
    python_seed, numpy_seed, torch_seed = np.random.SeedSequence(seed).generate_state(3).tolist()
    random.seed(python_seed)
    np.random.seed(numpy_seed)
    torch.default_generator.manual_seed(torch_seed)  # torch.manual_seed would also reseed the caller's GPUs


@contextmanager
def preserve_global_rngs() -> Iterator[None]:
    """On exit, restore the state that the generators had on entry."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    torch_state = torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
