"""Run external programs, and report how to install a missing one."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from hil.errors import BadInput

_MAX_STDERR_LINES = 8


class Tool(NamedTuple):
    name: str  # of the executable
    install_hint: str


C_COMPILER = Tool("cc", "Debian, Ubuntu: `sudo apt install build-essential libsimavr-dev`")


class ToolNotFoundError(BadInput):
    """An external program, or a library that it requires, is not installed."""


class ToolExecutionError(BadInput):
    """An external program timed out or returned a non-zero exit code."""


def find_tool(tool: Tool) -> str:
    """Return the path of the executable, or raise `ToolNotFoundError`."""
    executable_path = shutil.which(tool.name)
    if executable_path is None:
        raise ToolNotFoundError(f"{tool.name} is required, but is not installed. {tool.install_hint}")
    return executable_path


def run_tool(tool: Tool, *arguments: str | Path, timeout: float = 120.0) -> str:
    """Run `tool` for at most `timeout` seconds, and return its stdout."""
    try:
        process = subprocess.run(
            [find_tool(tool), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as error:
        raise ToolExecutionError(f"timeout: {tool.name} did not finish within {timeout:g} s") from error
    if process.returncode == 0:
        return process.stdout
    if ".h: No such file" in process.stderr or ".h' file not found" in process.stderr:
        raise ToolNotFoundError(
            f"{tool.name} cannot find the headers of a required library. {tool.install_hint}"
        )
    stderr_lines = process.stderr.strip().splitlines()[-_MAX_STDERR_LINES:]
    raise ToolExecutionError(
        "\n".join([f"{tool.name} failed with exit code {process.returncode}:", *stderr_lines])
    )
