"""The envelopes that the firmware's guard enforces, during a run and during its own moves."""

import math
from typing import NamedTuple

from hil.config import Config
from hil.config.rig import FINE_VELOCITY_WINDOW
from hil.numeric import clamp
from hil.safety.bounds import (
    PARKING_MARGIN_FRACTION,
    compute_rest_range,
    compute_transit_overtravel,
    compute_transit_range,
    compute_uncertainty_bounds,
)
from hil.safety.envelope import Envelope, LimitConstraint, build_limit_constraint, can_stop_before_limit


class GuardParameters(NamedTuple):
    """The C struct `hil_envelope`."""

    position_min: float
    position_max: float
    lower_reaction_energy: float
    upper_reaction_energy: float
    energy_per_speed: float
    energy_per_metre: float
    mass_max: float
    stiffness_min: float
    stiffness_max: float

    @property
    def reaction_zone(self) -> float:
        """The distance from a limit within which the guard allows no motion towards it, spring aside."""
        reaction_energy = max(self.lower_reaction_energy, self.upper_reaction_energy)
        return reaction_energy / self.energy_per_metre if self.energy_per_metre > 0 else math.inf

    def can_stop(self, direction: int, x: float, speed: float) -> bool:
        """Whether the guard allows `speed` at `x`, towards the upper (`direction` 1) or lower (-1) limit."""
        limit = self.position_max if direction > 0 else -self.position_min
        reaction_energy = self.upper_reaction_energy if direction > 0 else self.lower_reaction_energy
        constraint = LimitConstraint(limit, reaction_energy, self.energy_per_speed, self.energy_per_metre)
        # The predicate reads only these three fields of an envelope.
        envelope = Envelope(0, 0, 0, 0, 0, 0, self.mass_max, self.stiffness_min, self.stiffness_max)
        return can_stop_before_limit(envelope, constraint, direction * x, speed)


def build_guard_parameters(envelope: Envelope) -> GuardParameters:
    lower_constraint = build_limit_constraint(envelope, -envelope.position_min)
    upper_constraint = build_limit_constraint(envelope, envelope.position_max)
    return GuardParameters(
        envelope.position_min,
        envelope.position_max,
        lower_constraint.reaction_energy,
        upper_constraint.reaction_energy,
        upper_constraint.energy_per_speed,
        upper_constraint.energy_per_metre,
        envelope.mass_max,
        envelope.stiffness_min,
        envelope.stiffness_max,
    )


def build_transit_guard(config: Config, running_envelope: Envelope) -> GuardParameters:
    """A limit next to the spring's rest position is relaxed, so that the mass can park on it."""
    position_min, position_max = compute_transit_range(config)
    overtravel = compute_transit_overtravel(config)
    margin = PARKING_MARGIN_FRACTION * (position_max - position_min)
    can_park_at_min, can_park_at_max = position_min > -margin, position_max < margin
    envelope = running_envelope._replace(
        position_min=position_min - 0.8 * overtravel if can_park_at_min else position_min + 0.2 * overtravel,
        position_max=position_max + 0.8 * overtravel if can_park_at_max else position_max - 0.2 * overtravel,
    )
    # The servo force is small near the rest position. Assuming a larger force than the overtravel allows
    # would make the guard trip before the mass is parked.
    push_force = compute_uncertainty_bounds(config).load + 0.02 * config.limits.force
    push_force = min(push_force, 0.2 * overtravel * envelope.mass_min / envelope.reaction_time**2)
    full_force_guard = build_guard_parameters(envelope)
    low_force_guard = build_guard_parameters(envelope._replace(max_push_force=push_force))
    clearance = margin + 1.5 * full_force_guard.reaction_zone
    energy_per_speed = full_force_guard.energy_per_speed
    if config.resolution and (can_park_at_min or can_park_at_max):
        # Nor may a single count at the rest position trip it.
        count_speed = config.resolution / FINE_VELOCITY_WINDOW
        max_energy = full_force_guard.energy_per_metre * 0.3 * overtravel
        energy_per_speed = clamp(max_energy / count_speed, 0.25 * energy_per_speed, energy_per_speed)
    # Only a soft spring lets friction or a load hold the mass far from its rest position. Assuming the
    # stiffest one there would make the guard prevent the return.
    max_rest_offset = max(*map(abs, compute_rest_range(config)), overtravel)
    max_stiffness = max(0.8 * full_force_guard.energy_per_metre / max_rest_offset, envelope.stiffness_min)
    return full_force_guard._replace(
        stiffness_max=min(envelope.stiffness_max, max_stiffness),
        energy_per_speed=energy_per_speed,
        lower_reaction_energy=(
            low_force_guard if position_min > -clearance else full_force_guard
        ).lower_reaction_energy,
        upper_reaction_energy=(
            low_force_guard if position_max < clearance else full_force_guard
        ).upper_reaction_energy,
    )
