"""Paths of the bundled configurations, policies and firmware sources."""

from pathlib import Path
from typing import Literal

_PACKAGE_DIRECTORY = Path(__file__).parent


def get_resource_path(name: Literal["configs", "policies", "firmware"]) -> Path:
    """Return the resource directory `name`: inside the package in a wheel, beside it in a checkout."""
    installed_path = _PACKAGE_DIRECTORY / "shipped" / name
    return installed_path if installed_path.is_dir() else _PACKAGE_DIRECTORY.parent / name
