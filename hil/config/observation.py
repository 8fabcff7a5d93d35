"""The `observation` section: a policy's input features."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hil.config.section import Positive, Section

# `hil.control.observation.FEATURE_INDICES` maps these stored names to the fields of an observation.
Feature = Literal["x", "v", "r", "e", "de", "ie", "u1", "u2", "dv", "sdv", "dx", "se", "fse", "la", "ila"]


def _normalize_feature_name(name: object) -> object:
    return name.strip().lower() if isinstance(name, str) else name


def _require_unique_features(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
    if len(set(features)) < len(features):
        raise ValueError("a feature is listed twice")
    return features


Features = Annotated[
    tuple[Annotated[Feature, BeforeValidator(_normalize_feature_name)], ...],
    Field(min_length=1),
    AfterValidator(_require_unique_features),
]


class ObservationSettings(Section):
    features: Features = Field(("x", "v", "r", "e", "de", "ie"), description="the policy's inputs, in order")
    integral_limit: Positive | None = Field(None, description="m s, the bound on ie; null for none")
    error_scale: Positive | None = Field(
        None,
        description="m, the level at which se saturates; null derives it from the rig, as for band and lead",
    )
    band: Positive | None = Field(None, description="m, the level at which la saturates")
    lead: Positive | None = Field(None, description="s, the time by which la extrapolates the error")
