"""A ring buffer of the most recent transitions."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from hil.train.checkpoint import StateDict
from hil.train.normalization import Float32Array
from hil.train.state import Stateful

_ROWS_KEY = "rows"


class ReplayBuffer(Stateful):
    checkpoint_attributes: ClassVar[Mapping[str, str]] = {"added": "insertion_count"}

    def __init__(self, capacity: int, transition_width: int) -> None:
        self._capacity = capacity
        self._storage = torch.empty(capacity, transition_width)
        self._numpy_view = self._storage.numpy()
        self.insertion_count = 0  # including transitions that have been overwritten

    def __len__(self) -> int:
        return min(self.insertion_count, self._capacity)

    def add_transitions(self, rows: Float32Array) -> None:
        while len(rows):
            write_index = self.insertion_count % self._capacity
            chunk, rows = rows[: self._capacity - write_index], rows[self._capacity - write_index :]
            self._numpy_view[write_index : write_index + len(chunk)] = chunk
            self.insertion_count += len(chunk)

    def sample_transitions(self, sample_count: int, generator: torch.Generator) -> Tensor:
        """Return rows sampled uniformly, with replacement."""
        return self._storage.index_select(0, torch.randint(len(self), (sample_count,), generator=generator))

    def get_state_dict(self, prefix: str = "") -> StateDict:
        return super().get_state_dict(prefix) | {prefix + _ROWS_KEY: self._numpy_view[: len(self)]}

    def load_state_dict(self, state_dict: StateDict, prefix: str = "") -> None:
        super().load_state_dict(state_dict, prefix)
        self._numpy_view[: len(self)] = state_dict[prefix + _ROWS_KEY]
