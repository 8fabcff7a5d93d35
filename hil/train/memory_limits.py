"""Reject a run that would need too much memory, before anything is allocated."""

from hil.config.training import TrainSettings
from hil.errors import BadInput
from hil.train.environment import get_transition_widths
from hil.train.learners.registry import build_actor_architecture, load_learner_class
from hil.train.networks import NetworkLayout
from hil.train.normalization import Normalization

MAX_ALLOCATION_BYTES = 4 << 30  # applies to each allocation below separately
MAX_FULL_COVARIANCE_WEIGHTS = 2000
MAX_EPISODE_TICKS = 1_000_000
_INPUT_BYTES_PER_TICK = 100  # a scenario's exogenous inputs, including the temporaries that sample them


def check_memory_limits(settings: TrainSettings, normalization: Normalization, episode_steps: int) -> None:
    """Raise `BadInput` if training on episodes of `episode_steps` would exceed a limit."""
    architecture = build_actor_architecture(settings, normalization)
    weight_count = architecture.layout.parameter_count
    if (
        settings.uses_evolution
        and settings.adaptation == "full"
        and weight_count > MAX_FULL_COVARIANCE_WEIGHTS
    ):
        raise BadInput(
            f"train.adaptation = full is limited to {MAX_FULL_COVARIANCE_WEIGHTS} weights, and the actor has "
            f"{weight_count}: reduce train.evolved_hidden, or use diagonal"
        )
    population_size = settings.population if settings.uses_evolution else 1
    transition_bytes = 4 * sum(get_transition_widths(architecture))
    critic_layout = NetworkLayout((normalization.observation_dim, *settings.critic_hidden, 1))
    unit_count = sum(architecture.layout.widths) + settings.critics * sum(critic_layout.widths)
    scenario_count = max(settings.cases, settings.validation_cases) if settings.randomise else 1
    uses_episode_batches = load_learner_class(settings.learner).is_on_policy or settings.record_bias
    max_batch_size = max(settings.batch, settings.ppo.batch, episode_steps * uses_episode_batches)
    for byte_count, setting_names in (
        (
            population_size * weight_count * (4 if settings.adaptation == "none" else 32),
            "train.population or train.hidden",
        ),
        (
            population_size * (episode_steps * transition_bytes + 32 * settings.cases),
            "train.population or train.episode_seconds",
        ),
        (
            scenario_count * episode_steps * _INPUT_BYTES_PER_TICK,
            "train.cases, train.validation_cases or train.episode_seconds",
        ),
        (settings.replay * transition_bytes, "train.replay"),
        (20 * settings.critics * critic_layout.parameter_count, "train.critics or train.critic_hidden"),
        (12 * max_batch_size * unit_count, "train.batch or the layer widths"),
    ):
        if byte_count > MAX_ALLOCATION_BYTES:
            raise BadInput(
                f"this run needs an allocation of {byte_count / 2**30:.1f} GiB, and the limit is "
                f"{MAX_ALLOCATION_BYTES >> 30} GiB: lower {setting_names}"
            )
