"""The base class and field types of all configuration sections."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

# Far above any rig's values, but small enough that products of settings fit the firmware's 32-bit floats.
MAX_MAGNITUDE = 1e9

Real = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
NonNegative = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _require_ascending_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the lower bound first")
    return bounds


_Bound = TypeVar("_Bound")
Range = Annotated[tuple[_Bound, _Bound], AfterValidator(_require_ascending_bounds)]


def reject_thousands_point(value: object) -> object:
    """For a count, where 10.000 more probably means ten thousand than ten."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d?\.\d{3}|[1-9]\d\d\.\d00", value):
        raise ValueError(
            f"the point may be a thousands separator: write {value.replace('.', '')}, or else {value}0"
        )
    return value


def _contains_integer_type(annotation: object) -> bool:
    return annotation is int or any(map(_contains_integer_type, get_args(annotation)))


def iterate_fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield each section and setting of `model` with its dotted key, which `prefix` precedes."""
    for field_name, field in model.model_fields.items():
        yield prefix + field_name, field
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from iterate_fields(field.annotation, f"{prefix}{field_name}.")


class Section(BaseModel):
    """A field's `description` is its help text in `hil config`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_text(cls, value: object, validation_info: ValidationInfo) -> object:
        if not isinstance(value, str):
            return value
        annotation = cls.model_fields[validation_info.field_name or ""].annotation
        if get_origin(annotation) is Literal:
            return value.lower()
        if _contains_integer_type(annotation):
            reject_thousands_point(value)
            if re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d+", value):  # pydantic reads 1e6 only as a float
                return float(value)
        return value
