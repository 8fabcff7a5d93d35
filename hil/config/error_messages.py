"""Explain a validation error in terms of what the user wrote."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from hil.config.section import iterate_fields

_MAX_REPORTED_ERRORS = 8
# For a string that is not a number. The first pattern that matches gives the reason.
_NUMBER_REASONS = {
    r"[-+]?\d{1,3}([,.' ]\d{3})+([,.]\d+)?": "write numbers with a decimal point and no thousands separator",
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "write numbers with a decimal point, not a comma",
    r"\d+(:\d\d)+": "write one number; a time is in seconds",
    r"[-+]?[\d.,]+([eE][-+]?\d+)? *(/?[^\W\d_]|[%°])\D*\d?": "write the number in SI units, without the unit",
    r"(?i)none|no|off|false": "write a number, or null where the key allows it",
}


def format_validation_error(model: type[BaseModel], error: ValidationError) -> str:
    """Return one line that names each invalid key of `model`, up to a limit."""
    return "; ".join(_format_error(model, details) for details in error.errors()[:_MAX_REPORTED_ERRORS])


def _format_error(model: type[BaseModel], details: Mapping[str, Any]) -> str:
    """Format `details`, one entry of `ValidationError.errors()`."""
    key, input_value = ".".join(map(str, details["loc"])), details["input"]
    fields = dict(iterate_fields(model))
    if details["type"] == "extra_forbidden":
        while isinstance(input_value, dict) and len(input_value) == 1:
            ((child_key, input_value),) = input_value.items()
            key += f".{child_key}"
        suffix_matches = [valid_key for valid_key in fields if valid_key.endswith(f".{key}")]
        suggestions = suffix_matches or difflib.get_close_matches(key, fields)
        return f"unknown key '{key}'" + (f" (did you mean '{suggestions[0]}'?)" if suggestions else "")
    if isinstance(input_value, str) and not input_value:
        return f"{key} has no value: write one (or null, where the key allows it), or remove the key"
    reason = _describe_reason(details, fields[key].description if key in fields else None)
    if isinstance(input_value, dict):
        return f"{key}: {reason}" if key else reason
    return f"{key} = {input_value!r:.60}: {reason}"


def _describe_reason(details: Mapping[str, Any], field_description: str | None) -> str:
    error_type, input_value = details["type"], details["input"]
    if error_type in ("model_type", "dict_type"):
        return "expected a section of `key: value` lines, with a space after each colon"
    if error_type == "tuple_type":
        return "expected a list, as [a, b] or as lines that start with `- `"
    if error_type == "too_long" and details["ctx"]["max_length"] == 2:
        return "write two numbers with decimal points, such as [0.9, 1.1]"
    if error_type in ("float_parsing", "int_parsing"):
        for pattern, reason in _NUMBER_REASONS.items():
            if re.fullmatch(pattern, str(input_value)):
                return f"{reason} ({field_description})" if field_description else reason
    return str(details["msg"]).removeprefix("Value error, ")
