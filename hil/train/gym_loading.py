"""Create the Gymnasium environment that `ID`, `MODULE:ID` or `FILE.py:ID` names."""

import importlib.machinery
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium

import hil.sim.gym_env  # noqa: F401 (registers the rig's environment)
from hil.errors import BadInput
from hil.train.global_rngs import seed_global_rngs

# A worker process imports a module once for trials of many seeds, so the import cannot depend on theirs.
_IMPORT_SEED = 0


class EnvironmentLoader:
    def __init__(self, environment_id: str) -> None:
        self._module_text, _, self._registered_id = environment_id.rpartition(":")
        self._directory = Path.cwd()

    @contextmanager
    def extend_module_path(self) -> Iterator[None]:
        """If the ID names a module, make the current directory importable, after every installed module.

        Only the environment's code may run in this context. Otherwise a library's attempt to import an
        optional dependency could execute a file that the user has not named.
        """
        path_entry = str(self._directory)
        if not self._module_text or path_entry in sys.path:
            yield
            return
        sys.path.append(path_entry)
        try:
            yield
        finally:
            with suppress(ValueError):  # the environment may have replaced sys.path
                sys.path.remove(path_entry)

    def create_environment(self, seed: int) -> gymnasium.Env[Any, Any]:
        """Call this within `extend_module_path`. The constructor runs with global generators from `seed`."""
        if self._module_text:
            self._import_module()
        seed_global_rngs(seed)
        try:
            return gymnasium.make(self._registered_id, disable_env_checker=True)
        except gymnasium.error.UnregisteredEnv as error:
            raise BadInput(f"{error} {self._format_registration_hint()}") from error

    @property
    def _module_name(self) -> str:
        if not self._module_text.endswith(".py"):
            return self._module_text
        path = Path(os.path.normpath(self._directory / self._module_text.removesuffix(".py")))
        if not path.is_relative_to(self._directory):
            raise BadInput(
                f"{self._module_text} is outside the current directory: "
                f"add {path.parent} to PYTHONPATH and write {path.name}:{self._registered_id}"
            )
        return ".".join(path.relative_to(self._directory).parts)

    def _import_module(self) -> None:
        module_name = self._module_name
        importlib.invalidate_caches()  # the caller may have just written the file
        seed_global_rngs(_IMPORT_SEED)
        try:
            importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise  # one of the module's own imports
            hint = self._describe_name_conflict() or f"It is neither installed nor in {self._directory}"
            raise BadInput(f"{error}. {hint}") from error

    def _format_registration_hint(self) -> str:
        if not self._module_text:
            return "For your own environment, write MODULE:ID, where MODULE calls gymnasium.register"
        return self._describe_name_conflict() or f"{self._module_text} must call gymnasium.register for it"

    def _describe_name_conflict(self) -> str | None:
        """Return a message if another module took precedence over the one in the current directory."""
        package_name = self._module_name.partition(".")[0]
        module = sys.modules.get(package_name)
        local_spec = importlib.machinery.PathFinder.find_spec(package_name, [str(self._directory)])
        if module is None or local_spec is None or local_spec.origin == getattr(module, "__file__", None):
            return None
        return f"Rename {package_name} in the current directory: that name imports {module!r}"
