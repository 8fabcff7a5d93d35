"""The stopping-distance predicate. A test checks that `firmware/core/envelope.c` agrees with it."""

from typing import NamedTuple


class Envelope(NamedTuple):
    position_min: float  # m
    position_max: float  # m
    reaction_time: float  # s from leaving the envelope to full braking
    max_push_force: float  # N of motor and load during the reaction time
    min_brake_force: float  # N, net of the load
    mass_min: float
    mass_max: float
    stiffness_min: float
    stiffness_max: float


class LimitConstraint(NamedTuple):
    """The energy balance of one limit, in a frame where the limit lies towards larger x.

    All energies are doubled, so that kinetic energy is m v^2.
    """

    limit: float
    reaction_energy: float  # gained during the reaction time, starting from rest
    energy_per_speed: float  # added to `reaction_energy` per m/s of initial speed
    energy_per_metre: float  # removed by braking


def compute_min_spring_force(envelope: Envelope, x: float) -> float:
    """Return the minimum spring force that opposes motion towards larger x."""
    return x * (envelope.stiffness_min if x > 0.0 else envelope.stiffness_max)


def build_limit_constraint(envelope: Envelope, limit: float) -> LimitConstraint:
    """Each metre travelled during the reaction time adds the push work and forfeits the braking work."""
    energy_per_speed = 2.0 * (envelope.max_push_force + envelope.min_brake_force) * envelope.reaction_time
    energy_per_newton = 0.5 * energy_per_speed * envelope.reaction_time / envelope.mass_min
    return LimitConstraint(
        limit,
        energy_per_newton * max(envelope.max_push_force - compute_min_spring_force(envelope, limit), 0.0),
        energy_per_speed,
        # The spring opposes the push less at a distance from the limit, which counts as reduced braking.
        2.0 * envelope.min_brake_force - energy_per_newton * envelope.stiffness_max,
    )


def can_stop_before_limit(envelope: Envelope, constraint: LimitConstraint, x: float, v: float) -> bool:
    """A negative `v` counts as zero. A NaN in `x` or `v` gives False."""
    distance_to_limit, speed = constraint.limit - x, 0.0 if v < 0.0 else v
    energy = (envelope.mass_max * speed + constraint.energy_per_speed) * speed + constraint.reaction_energy
    return distance_to_limit > 0.0 and energy < distance_to_limit * (
        constraint.energy_per_metre + compute_min_spring_force(envelope, constraint.limit + x)
    )


def can_stop_below(envelope: Envelope, limit: float, x: float, v: float) -> bool:
    """Whether the worst-case plant, pushed for the reaction time and then braked, stays below `limit`.

    For the lower limit, negate `limit`, `x` and `v`.
    """
    return can_stop_before_limit(envelope, build_limit_constraint(envelope, limit), x, v)


def is_inside_envelope(envelope: Envelope, x: float, v: float) -> bool:
    return can_stop_below(envelope, envelope.position_max, x, v) and can_stop_below(
        envelope, -envelope.position_min, -x, -v
    )
