"""A resolved configuration as commented YAML."""

from collections.abc import Iterator

import yaml
from pydantic import BaseModel

from hil.config.schema import Config


def format_config(config: Config) -> str:
    """Return YAML that loads as `config`, with each key's description as a comment."""
    header = "extends: null  # every key is listed, so nothing is inherited"
    return "\n".join([header, *_format_section(config, "")])


def _format_section(section: BaseModel, indent: str) -> Iterator[str]:
    json_values = section.model_dump(mode="json")
    for key, value in section:
        if isinstance(value, BaseModel):
            yield f"{indent}{key}:" if indent else f"\n{key}:"
            yield from _format_section(value, indent + "  ")
        else:
            text = yaml.safe_dump([json_values[key]], default_flow_style=True, width=1 << 20).strip()[1:-1]
            description = type(section).model_fields[key].description
            yield f"{indent}{key}: {text}" + (f"  # {description}" if description else "")
