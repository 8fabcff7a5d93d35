"""The state of a training run as plain arrays, so that a checkpoint needs no pickle."""

import json
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch

from hil.train.checkpoint import StateDict


class Stateful:
    """An object with attributes that change during training.

    `checkpoint_attributes` maps each stored key to the name of its attribute. The keys of a nested `Stateful`
    follow its own key and a dot. Keys are part of the checkpoint format: changing one needs a migration.
    """

    checkpoint_attributes: ClassVar[Mapping[str, str]] = {}

    def get_state_dict(self, prefix: str = "") -> StateDict:
        """Return the state by stored key, each preceded by `prefix`. Tensors are not copied."""
        state_dict: StateDict = {}
        for local_key, attribute_name in self.checkpoint_attributes.items():
            value, key = getattr(self, attribute_name), prefix + local_key
            if isinstance(value, Stateful):
                state_dict |= value.get_state_dict(f"{key}.")
            elif isinstance(value, np.random.Generator):
                state_dict[key] = np.array(json.dumps(value.bit_generator.state))
            elif isinstance(value, torch.Generator):
                state_dict[key] = value.get_state().numpy()
            else:
                state_dict[key] = value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        return state_dict

    def load_state_dict(self, state_dict: StateDict, prefix: str = "") -> None:
        """Invert `get_state_dict`. Tensors are filled in place, because other objects hold views of them."""
        for local_key, attribute_name in self.checkpoint_attributes.items():
            value, key = getattr(self, attribute_name), prefix + local_key
            if isinstance(value, Stateful):
                value.load_state_dict(state_dict, f"{key}.")
            elif isinstance(value, np.random.Generator):
                value.bit_generator.state = json.loads(state_dict[key].item())
            elif isinstance(value, torch.Generator):
                value.set_state(torch.from_numpy(state_dict[key]))
            elif isinstance(value, torch.Tensor):
                value.copy_(torch.from_numpy(state_dict[key]).reshape(value.shape))
            else:
                setattr(self, attribute_name, type(value)(state_dict[key].tolist()))
