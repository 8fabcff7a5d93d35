"""The options of `hil import`."""

import re
import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from hil.config.observation import Features
from hil.config.section import Positive, Real, Section
from hil.controllers.manifest import MAX_FRAME_COUNT


def _split_list(value: Any) -> Any:
    return re.findall(r"[^\s,;()\[\]]+", value) if isinstance(value, str) else value


def _wrap_string(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class ImportOptions(Section):
    """The model's interface as the user specifies it; none of it is inferred. See `hil.api.import_policy`."""

    observation: Annotated[Features, BeforeValidator(_split_list)]
    action_scale: Real
    action_offset: Real = 0.0
    output: str | int | None = None
    mean: Annotated[tuple[Real, ...] | None, BeforeValidator(_split_list)] = None
    std: Annotated[tuple[Positive, ...] | None, BeforeValidator(_split_list)] = None
    clip: Positive | None = None
    action_clip: Positive | None = None
    frame_stack: int = 1
    state: Annotated[tuple[str, ...], BeforeValidator(_wrap_string)] = ()

    @property
    def input_size(self) -> int:
        return self.frame_stack * len(self.observation)

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.action_scale == 0:
            raise ValueError("--action-scale must not be 0")
        if not 1 <= self.frame_stack <= MAX_FRAME_COUNT:
            raise ValueError(f"--frame-stack must be from 1 to {MAX_FRAME_COUNT}")
        for flag, values in (("--mean", self.mean), ("--std", self.std)):
            if values is not None and len(values) not in (len(self.observation), self.input_size):
                raise ValueError(
                    f"{flag} has {len(values)} numbers for {len(self.observation)} features"
                    + (f", or {self.input_size} in all frames" if self.frame_stack > 1 else "")
                )
        return self

    def format_command(self, model_name: str) -> str:
        """Return the command that the manifest records for the file `model_name`, without default options."""
        values_by_flag = {
            "--observation": self.observation,
            "--action-scale": self.action_scale,
            "--action-offset": self.action_offset or None,
            "--output": self.output,
            "--mean": self.mean,
            "--std": self.std,
            "--clip": self.clip,
            "--action-clip": self.action_clip,
            "--frame-stack": self.frame_stack if self.frame_stack > 1 else None,
        }
        arguments = [
            f"{flag}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for flag, value in values_by_flag.items()
            if value is not None
        ]
        arguments += [f"--state={pair}" for pair in self.state]
        return shlex.join(["hil", "import", model_name, *arguments])
