"""The built-in controllers `pid` and `lqr`."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from hil.config import Config, ConfigSource, Overrides
from hil.controllers.base import Controller, ControllerIdentity
from hil.controllers.gains import compute_lqr_gains, compute_pid_gains, resolve_pid_settings
from hil.controllers.linearization import LinearizedController
from hil.controllers.state_feedback import Gains, StateFeedbackController


class BaselineController(Controller):
    @abstractmethod
    def compute_gains(self, config: Config) -> Gains: ...

    def create_step_function(self, config: Config) -> StateFeedbackController:
        return StateFeedbackController(self.compute_gains(config))

    def linearize(
        self, config: Config, compute_holding_force: Callable[[float], float], r: float
    ) -> LinearizedController:
        """The integrator puts the equilibrium at `r`."""
        gains = self.compute_gains(config)
        # Increments of the integrator per tick, in N per m of e and per m/s of de.
        integral_gains = (
            gains.ki * (1.0 + gains.pending_force_gain) * gains.period * np.array([1.0, gains.lead])
        )
        b = np.append(-integral_gains, 0.0)
        d = b - [gains.kp, gains.kd, gains.pending_force_gain]
        state_count = int(gains.ki != 0)
        return LinearizedController(r, np.eye(state_count), b[None][:state_count], np.ones(state_count), d)


class PidController(BaselineController):
    identity = ControllerIdentity("pid")

    def compute_gains(self, config: Config) -> Gains:
        return compute_pid_gains(config)

    def resolve_config(self, config: ConfigSource | None = None, overrides: Overrides = ()) -> Config:
        """Pin the derived gains, so that a run replays even if a later release derives other ones."""
        resolved_config = super().resolve_config(config, overrides)
        return resolved_config.model_copy(update={"pid": resolve_pid_settings(resolved_config)})


class LqrController(BaselineController):
    identity = ControllerIdentity("lqr")

    def compute_gains(self, config: Config) -> Gains:
        return compute_lqr_gains(config)
