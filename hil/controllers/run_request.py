"""The validated input of one run, on a rig or on the simulator."""

from typing import NamedTuple

from hil.config import Config, ConfigSource, Overrides, load_config
from hil.control.reference import Reference
from hil.control.step import StepFunction
from hil.controllers.base import Controller
from hil.controllers.registry import ControllerSource, load_controller
from hil.storage.directories import create_output_directory
from hil.storage.files import OptionalPath
from hil.storage.references import load_reference
from hil.storage.run_writer import RunWriter


class RunRequest(NamedTuple):
    controller: Controller
    config: Config
    reference: Reference

    def create_step_function(self) -> StepFunction:
        return self.controller.create_step_function(self.config)

    def create_writer(self, output_directory: OptionalPath, port_name: str | None) -> RunWriter:
        """Create the run directory. `port_name` is None for a simulated run."""
        run_directory = create_output_directory(output_directory, "eval" if port_name is None else "run")
        name, model = self.controller.identity
        return RunWriter(run_directory, self.config, name, model, port_name)


def load_run_request(
    source: ControllerSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    **task_settings: str | float | None,
) -> RunRequest:
    """Resolve `--policy`, `--config` and `--set`. `task_settings` other than None override `task`."""
    controller = load_controller(source)
    task_overrides = {f"task.{key}": value for key, value in task_settings.items() if value is not None}
    resolved_config = load_config(controller.resolve_config(config, overrides), task_overrides)
    return RunRequest(controller, resolved_config, load_reference(resolved_config))
