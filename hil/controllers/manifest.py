"""The manifest in a policy file's metadata. The field names of `Manifest` are its stored keys."""

import json
from typing import Annotated, Any

from pydantic import Field

from hil import __version__
from hil.config import Config
from hil.config.loading import load_stored_config, validate_model
from hil.config.migrations import MANIFEST_FORMAT
from hil.config.observation import Features
from hil.config.rig import LimitSettings, RigSettings
from hil.config.section import Positive, Section
from hil.control.parameters import resolve_observation_settings
from hil.errors import BadInput

METADATA_KEY = "hil.manifest"
INPUT_NAME = "observation"
OUTPUT_NAME = "force"
STATE_INPUT_NAME = "state"
STATE_OUTPUT_NAME = "next_state"

# The time that `hil check` takes grows with the cube of these.
MAX_FRAME_COUNT = 64
MAX_STATE_SIZE = 1024


class Manifest(Section):
    format: int = MANIFEST_FORMAT.version
    hil_version: str = __version__
    features: Features
    frame_count: Annotated[int, Field(ge=1, le=MAX_FRAME_COUNT)] = 1
    state_size: Annotated[int, Field(ge=0, le=MAX_STATE_SIZE)] = 0
    period: Positive
    limits: LimitSettings
    config: Config
    seed: int | None = None
    command: str = ""  # that created the policy
    notes: dict[str, Any] = Field(default_factory=dict)


def build_manifest(config: Config, *, seed: int | None = None, command: str = "", **notes: Any) -> Manifest:
    return Manifest(
        features=config.observation.features,
        period=config.loop.period,
        limits=config.limits,
        config=config.model_copy(update={"observation": resolve_observation_settings(config)}),
        seed=seed,
        command=command,
        notes=notes,
    )


def parse_manifest(text: str, origin: str) -> Manifest:
    try:
        document = json.loads(text)
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict) or "format" not in document:
        raise BadInput(f"the manifest in {origin} is corrupt")
    document = MANIFEST_FORMAT.migrate_document(document, origin)
    if "environment" in document:
        raise BadInput(
            f"{origin} was trained on the Gymnasium environment {document['environment']}, not on a rig"
        )
    if "config" in document:
        stored_config = load_stored_config(document["config"], origin)
        # A manifest lists every key, so a default in it says nothing about the wiring.
        rig_settings = RigSettings(**stored_config.rig.model_dump(exclude_defaults=True))
        document["config"] = stored_config.model_copy(update={"rig": rig_settings})
    manifest = validate_model(Manifest, document, f"the manifest in {origin} is not valid")
    config = manifest.config
    if (manifest.features, manifest.limits) != (config.observation.features, config.limits):
        raise BadInput(f"the manifest in {origin} disagrees with its own configuration on features or limits")
    return manifest


def check_policy_compatibility(manifest: Manifest, config: Config, origin: str) -> None:
    """Raise unless `config` has the manifest's period, and limits no wider than the manifest's."""
    if abs(config.loop.period - manifest.period) > 1e-9:
        raise BadInput(
            f"{origin} was made for a period of {manifest.period:g} s ({1 / manifest.period:g} Hz), "
            f"but loop.rate is {config.loop.rate:g} Hz"
        )
    limits, policy_limits = config.limits, manifest.limits
    for key, exceeds_policy_limit in (
        ("force", limits.force > policy_limits.force),
        ("position_min", limits.position_min < policy_limits.position_min),
        ("position_max", limits.position_max > policy_limits.position_max),
    ):
        if exceeds_policy_limit:
            raise BadInput(
                f"limits.{key} = {getattr(limits, key):g} is wider than the {getattr(policy_limits, key):g} "
                f"in the manifest of {origin}; limits may only be the same or tighter"
            )
