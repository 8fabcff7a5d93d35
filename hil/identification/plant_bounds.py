"""The user's prior bounds on the plant of an uncalibrated rig."""

import math
from typing import NamedTuple

from hil.config import Config
from hil.errors import BadInput, SafetyStop
from hil.identification.results import IdentifiedModel
from hil.safety.plant_measurement import PlantMeasurement

_MAX_MASS_RATIO = 16.0  # beyond it, no single set of gains lifts both the minimum and the maximum mass
_TOLERANCE_FACTOR = 1.05
_WIDENING_FACTOR = 1.25


class PlantBounds(NamedTuple):
    mass_min: float
    mass_max: float
    stiffness_max: float
    is_stiffness_stated: bool = True  # if not, `stiffness_max` is only an initial assumption
    stiffness_min: float = 0.0


def create_plant_bounds(
    config: Config, mass_min: float, mass_max: float, stiffness_max: float | None
) -> PlantBounds:
    """Validate the bounds. `stiffness_max` defaults to the force limit over the maximum extension."""
    limits = config.limits
    is_stiffness_stated = stiffness_max is not None
    if stiffness_max is None:
        stiffness_max = limits.force / max(abs(limits.position_min), abs(limits.position_max))
    for option, bound in (
        ("--mass-min", mass_min),
        ("--mass-max", mass_max),
        ("--stiffness-max", stiffness_max),
    ):
        if not (math.isfinite(bound) and bound > 0):
            raise BadInput(f"{option} must be a number above 0, not {bound:g}")
    if not mass_min <= mass_max <= _MAX_MASS_RATIO * mass_min:
        raise BadInput(
            f"--mass-max must be 1 to {_MAX_MASS_RATIO:g} times --mass-min, not {mass_max / mass_min:.3g}"
        )
    return PlantBounds(mass_min, mass_max, stiffness_max, is_stiffness_stated)


def widen_plant_bounds(bounds: PlantBounds, measurement: PlantMeasurement) -> PlantBounds:
    """Return bounds for the guard that contain `measurement`. Raise for a mass far outside `bounds`."""
    mass, stiffness = measurement.mass, measurement.stiffness + 3 * measurement.stiffness_error
    mass_margin = 3 * measurement.mass_error
    is_heavier = mass - mass_margin > bounds.mass_max
    is_lighter = mass + mass_margin + measurement.mass_bias < bounds.mass_min
    if (is_heavier or is_lighter) and not bounds.mass_min / 2 <= mass <= 2 * bounds.mass_max:
        raise SafetyStop(
            f"the lift measured a mass of {mass:.3g} kg, far outside the bounds of {bounds.mass_min:g} to "
            f"{bounds.mass_max:g} kg. Either --mass-{'max' if is_heavier else 'min'} is wrong, or "
            "rig.counts_per_metre or rig.newtons_at_full_duty is"
        )
    is_stiffer = measurement.stiffness > bounds.stiffness_max
    return bounds._replace(
        mass_min=mass / _WIDENING_FACTOR if is_lighter else bounds.mass_min,
        mass_max=mass * _WIDENING_FACTOR if is_heavier else bounds.mass_max,
        stiffness_min=max(measurement.stiffness - 3 * measurement.stiffness_error, 0) / 2
        if is_stiffer
        else 0,
        stiffness_max=stiffness * _WIDENING_FACTOR if is_stiffer else bounds.stiffness_max,
    )


def find_bound_violations(model: IdentifiedModel, bounds: PlantBounds) -> list[str]:
    """Return a message for each estimate outside `bounds`.

    A wrong encoder or motor scale yields a model that fits perfectly, so only this check can detect it.
    """
    stiffness_max = bounds.stiffness_max if bounds.is_stiffness_stated else math.inf
    return [
        f"the identified {name} is {estimate:.4g} {unit}, outside the bounds of {lower_bound:.4g} to "
        f"{upper_bound:.4g}. Either --{name}-{'min' if estimate < lower_bound else 'max'} is wrong, or "
        "rig.counts_per_metre or rig.newtons_at_full_duty is"
        for name, estimate, lower_bound, upper_bound, unit in (
            ("mass", model["mass"] or 0.0, bounds.mass_min, bounds.mass_max, "kg"),
            ("stiffness", model["stiffness"] or 0.0, 0.0, stiffness_max, "N/m"),
        )
        if not lower_bound / _TOLERANCE_FACTOR <= estimate <= upper_bound * _TOLERANCE_FACTOR
    ]
