"""The `hil train` command line that reproduces a run. It is stored with the run and its policy."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hil.config import Config, ConfigSource, Overrides
from hil.config.loading import flatten_settings
from hil.storage.files import PathSource


def format_command(
    config_source: ConfigSource | None, overrides: Overrides, config: Config, environment_id: str | None
) -> str:
    """Return the command for `config`, which was resolved from `config_source` and `overrides`.

    A configuration file is named without its directory, because policies are copied to other machines.
    """
    if isinstance(config_source, Config):
        return "hil.api.train, given the configuration in this manifest"
    arguments = ["hil", "train"]
    if environment_id:
        arguments += ["--env", environment_id]
    if config_source:
        arguments += ["--config", Path(config_source).name]
    arguments += ["--algo", config.train.algo, "--seed", str(config.train.seed)]
    if isinstance(overrides, Mapping):
        overrides = [_format_override(key, value) for key, value in flatten_settings(overrides)]
    for override in overrides:
        arguments += ["--set", override]
    return shlex.join(arguments)


def imports_module(environment_id: str | None) -> bool:
    """Return whether `environment_id` is a `MODULE:ID`, which a checkpoint alone must never load."""
    return environment_id is not None and ":" in environment_id


def format_resume_command(training_directory: PathSource, environment_id: str | None) -> str:
    arguments = ["hil", "train", "--resume", "--out", os.fspath(training_directory)]
    if environment_id and imports_module(environment_id):
        arguments += ["--env", environment_id]
    return shlex.join(arguments)


def replace_override(command: str, key: str, value: Any) -> str:
    """Return `command` with `--set key=value` in place of any earlier override of `key`."""
    arguments: list[str] = []
    for argument in shlex.split(command):
        if arguments[-1:] == ["--set"] and argument.partition("=")[0].strip().lower() == key:
            arguments.pop()
        else:
            arguments.append(argument)
    return shlex.join([*arguments, "--set", _format_override(key, value)])


def _format_override(key: str, value: Any) -> str:
    return f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}"
