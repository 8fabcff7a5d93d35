"""Describe in one line why a Gymnasium environment failed."""

import inspect
import re
import sysconfig
import traceback
import warnings
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import PassiveEnvChecker

import hil
from hil.errors import BadInput

_MAX_DESCRIPTION_LENGTH = 500
# The checker's warnings about things that training tolerates, or that it reports more precisely.
_IRRELEVANT_WARNING_PATTERN = re.compile(
    "numpy array|not within|share an object|values are equal|The reward|a boolean|default seed"
)
_WARNING_DECORATION_PATTERN = re.compile(r"\x1b\[\d+m|WARN: ")


def describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, and the innermost line of the user's code that it passed."""
    if isinstance(error, BadInput):
        return _format_single_line(str(error))
    description = _format_single_line(f"{type(error).__name__}: {error}").removesuffix(":")
    library_directories = [
        *hil.__path__,
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    ]
    for frame in reversed(traceback.extract_tb((error.__cause__ or error).__traceback__)):
        path = Path(frame.filename)
        if path.is_file() and not any(map(path.is_relative_to, library_directories)):
            return f"{description} ({path.name}, line {frame.lineno})"
    return description


def find_api_violation(env: gymnasium.Env[Any, Any]) -> str | None:
    """Return the first objection of Gymnasium's checker to one reset and one step of `env`.

    Use it only to explain a failure: the checker also rejects environments that train correctly.
    """
    objections = []
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        try:
            checked_env = PassiveEnvChecker(env.unwrapped)
            checked_env.reset(seed=0)
            checked_env.step(checked_env.action_space.sample())
        except (Exception, SystemExit) as error:
            if "env_checker" in traceback.extract_tb(error.__traceback__)[-1].filename:
                objections.append(str(error))
    messages = [
        str(warning.message)
        for warning in caught_warnings
        if "env_checker" in warning.filename and _is_relevant_warning(str(warning.message), env)
    ]
    objections = messages + objections
    return _format_single_line(_WARNING_DECORATION_PATTERN.sub("", objections[0])) if objections else None


def _is_relevant_warning(message: str, env: gymnasium.Env[Any, Any]) -> bool:
    if "can be passed" in message:  # the checker recognizes variadic keywords only by the name `kwargs`
        return inspect.getfullargspec(env.unwrapped.reset).varkw is None
    return not _IRRELEVANT_WARNING_PATTERN.search(message)


def _format_single_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_DESCRIPTION_LENGTH].removesuffix(".")
