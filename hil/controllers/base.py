"""The interface through which runs, checks, suites, replay and reports use any controller."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from hil.config import Config, ConfigSource, Overrides, load_config
from hil.control.step import StepFunction
from hil.controllers.linearization import LinearizedController


class ControllerIdentity(NamedTuple):
    """What a run directory stores. With the run's configuration, it is enough to restore the controller."""

    name: str
    model: bytes | None = None  # the content of an ONNX file


class Controller(Protocol):
    """A control algorithm. It holds no state of a run, and can be pickled for worker processes.

    Subclass it to inherit the defaults.
    """

    identity: ControllerIdentity
    default_config: Config | None = None  # the rig that it was made for, if any
    is_task_specific: bool = False  # trained on a single task, so not expected to hold other references

    def resolve_config(self, config: ConfigSource | None = None, overrides: Overrides = ()) -> Config:
        """Return the configuration to run with, or raise `BadInput` if the controller cannot drive that rig.

        Args:
            config: The user's `--config`. None selects `default_config`, or else `default`.
            overrides: The user's `--set`.
        """
        return load_config(self.default_config if config is None else config, overrides)

    def create_step_function(self, config: Config) -> StepFunction:
        """Return a step function in its initial state, for one run.

        Args:
            config: A configuration derived from `resolve_config`.
        """


@runtime_checkable
class Linearizable(Protocol):
    """Optional for a controller: with it, `hil check` also computes poles and margins."""

    def linearize(
        self, config: Config, compute_holding_force: Callable[[float], float], r: float
    ) -> LinearizedController | None:
        """Return the linear model at the closed-loop equilibrium, or None if there is no equilibrium.

        Args:
            config: A configuration derived from `resolve_config`.
            compute_holding_force: Maps a position to the force that holds the plant there, in N.
            r: The constant reference, in m.
        """
