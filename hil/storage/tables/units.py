"""Unit conversion, through Pint."""

from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from pint import UnitRegistry

type SIUnit = Literal["s", "m", "N"]

_SI_UNITS: tuple[SIUnit, ...] = ("s", "m", "N")
# Pint knows so many units that `ch`, `link` and `point` are among them. Only these are common on a rig.
_COMMON_PREFIXES = ("", "nano", "micro", "milli", "centi", "deci", "deca", "kilo")
_COMMON_PREFIXED_UNITS = ("second", "meter", "newton")
_COMMON_UNITS = frozenset(
    [prefix + name for prefix in _COMMON_PREFIXES for name in _COMMON_PREFIXED_UNITS]
    + "minute hour micron inch foot force_pound force_ounce force_gram force_kilogram".split()  # noqa: SIM905
)
# A sensor's or an actuator's own units, which only a calibration converts.
_UNCALIBRATED_UNITS = frozenset(
    "a ma amp amps v mv volt volts count counts cnt ticks steps pulses px pixel pixels deg degrees ° rad "  # noqa: SIM905
    "radians rev pwm duty adc lsb bits % pct percent a.u. kg g gram grams kilograms lb lbs pounds oz".split()
)


class Conversion(NamedTuple):
    si_unit: SIUnit
    factor: float
    is_common: bool


def is_uncalibrated_unit(unit: str) -> bool:
    return unit.lower() in _UNCALIBRATED_UNITS


def is_common_unit(word: str) -> bool:
    """Return whether `word` is a unit even where nothing, such as brackets, marks it as one."""
    conversion = _find_conversion(word)
    return conversion.is_common if conversion else is_uncalibrated_unit(word)


def find_conversion_factor(unit: str, si_unit: SIUnit) -> float | None:
    """Return the factor from `unit` to `si_unit`, or None if it is unknown or has another dimension."""
    conversion = _find_conversion(unit)
    return conversion.factor if conversion and conversion.si_unit == si_unit else None


def find_si_unit(unit: str) -> SIUnit | None:
    """Return the SI unit of `unit`, if it is a unit of time, length or force."""
    conversion = _find_conversion(unit)
    return conversion.si_unit if conversion else None


@cache
def _find_conversion(unit: str) -> Conversion | None:
    for si_unit in _SI_UNITS:
        if unit == si_unit:
            return Conversion(si_unit, 1.0, True)  # without the time that it takes to load Pint
    # Pint evaluates expressions, so it is given single words only.
    word = unit.removesuffix(".").replace("-", "_")
    if not word.replace("_", "").isalpha() or is_uncalibrated_unit(unit):
        return None
    registry = _load_registry()
    # People write `Ms` for ms and `kn` for kN, but `MN` is meganewtons as it stands.
    spellings = (word,) if word == "MN" else (word, word.lower(), word[:-1].lower() + word[-1].upper())
    names = [
        prefix + name for spelling in spellings for prefix, name, _ in registry.parse_unit_name(spelling)
    ]
    conversions = [
        Conversion(si_unit, float(f"{registry.convert(1.0, name, si_unit):.15g}"), name in _COMMON_UNITS)
        for name in names
        for si_unit in _SI_UNITS
        if registry.get_dimensionality(name) == registry.get_dimensionality(si_unit)
    ]
    return max(conversions, key=lambda conversion: conversion.is_common, default=None)


@cache
def _load_registry() -> UnitRegistry[Any]:
    from pint import UnitRegistry

    return UnitRegistry()
