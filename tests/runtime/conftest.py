from itertools import count

import pytest

from hil.analysis.metrics import compute_run_metrics
from hil.config import load_config
from hil.controllers.baselines import PidController
from hil.controllers.run_request import load_run_request
from hil.mock.ports import VirtualPort
from hil.protocol.messages import State
from hil.runtime.loop import execute_run
from tests.harness.board import MockHarness


class InstrumentedPid(PidController):
    """Calls `on_tick(tick_index)` before each force that it computes for the running `mock`."""

    def __init__(self, mock, on_tick):
        self._mock, self._on_tick = mock, on_tick

    def create_step_function(self, config):
        step_function, tick_indices = super().create_step_function(config), count()

        def call_hook_and_step_controller(observation):
            if self._mock.status.state == State.RUNNING:
                self._on_tick(next(tick_indices))
            return step_function(observation)

        return call_hook_and_step_controller


class RuntimeHarness(MockHarness):
    """A mock rig for `execute_run`. In the keywords of `overrides`, `__` stands for a dot."""

    def __init__(self, port_type=VirtualPort, **overrides):
        self.overrides = {key.replace("__", "."): value for key, value in overrides.items()}
        super().__init__(load_config(None, self.overrides), port_type)

    def run_pid(self, on_tick=lambda _: None, *, duration=5, is_real_time=False, overrides=None):
        request = load_run_request("pid", None, self.overrides | (overrides or {}), duration=duration)
        request = request._replace(controller=InstrumentedPid(self.mock, on_tick))
        return execute_run(request, self.open_session(), None, compute_run_metrics, is_real_time=is_real_time)


@pytest.fixture
def create_harness(tmp_path, monkeypatch):
    """The `RuntimeHarness` constructor, with an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return RuntimeHarness
