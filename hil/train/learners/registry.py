"""Look up a learner by name.

`Algorithm` in hil/config/training.py is the only list of learners, so a name is validated without importing
torch. The learner NAME is the `LEARNER_CLASS` of the module `hil.train.learners.NAME`.
"""

from importlib import import_module

from hil.config.training import TrainSettings
from hil.train.actors import ActorArchitecture
from hil.train.learners.base import Learner
from hil.train.networks import NetworkLayout
from hil.train.normalization import Normalization


def load_learner_class(learner_name: str) -> type[Learner]:
    """Return the class for `learner_name`: a validated `train.algo` without the prefix `es-`."""
    learner_class: type[Learner] = import_module(f"hil.train.learners.{learner_name}").LEARNER_CLASS
    return learner_class


def build_actor_architecture(settings: TrainSettings, normalization: Normalization) -> ActorArchitecture:
    """Return the architecture of the deterministic actor that the configured learner trains."""
    observation_dim, hidden_widths = normalization.observation_dim, settings.actor_hidden
    layout = NetworkLayout(
        (observation_dim, *hidden_widths, normalization.action_dim),
        side_width=observation_dim * settings.skip,
        side_layer_index=len(hidden_widths),
    )
    is_clipped = settings.squash == "clip" and not load_learner_class(settings.learner).requires_tanh
    return ActorArchitecture(layout, is_clipped)
