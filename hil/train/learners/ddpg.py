"""Deep deterministic policy gradient: TD3 with one critic, no policy delay and no target smoothing."""

import torch
from torch import Tensor

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.learners.td3 import Td3


class Ddpg(Td3):
    def __init__(
        self,
        settings: TrainSettings,
        architecture: ActorArchitecture,
        actor_weights: Tensor,
        generator: torch.Generator,
    ) -> None:
        td3_settings = settings.td3.model_copy(update={"delay": 1, "smoothing": 0.0})
        ddpg_settings = settings.model_copy(update={"critics": 1, "td3": td3_settings})
        super().__init__(ddpg_settings, architecture, actor_weights, generator)


LEARNER_CLASS = Ddpg
