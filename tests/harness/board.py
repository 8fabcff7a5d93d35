"""A mock rig in virtual time, driven one message at a time."""

from hil.config import load_config
from hil.mock.ports import VirtualPort
from hil.mock.rig import MockRig
from hil.protocol.messages import IS_SAMPLE, State, encode_force_command
from hil.runtime.connection import Connection
from hil.runtime.run_state import SharedRunState
from hil.runtime.session import RigSession

_PARKING_TIMEOUT = 60  # s


def make_holding_controller(position):
    """Return a function from status to force that holds the default rig at `position`."""
    return lambda status: position + 6.0 * (position - status.x) - 4.0 * status.v


class MockHarness:
    """One mock rig and its port, which persist across connections."""

    def __init__(self, config, port_type=VirtualPort):
        self.config = config
        self.mock = MockRig(config)
        self.port = port_type(self.mock)

    def open_session(self):
        self.run_state = SharedRunState()
        self.connection = Connection(self.port, "harness")
        self.session = RigSession(self.connection, self.run_state)
        return self.session

    def close(self):
        self.port.close()


class BoardHarness(MockHarness):
    def __init__(self, board_name, overrides=None, config=None):
        super().__init__(load_config(config, {"mock.board": board_name, **(overrides or {})}))
        self.open_session()

    def lift_mass(self, position):
        self.session.prepare_rig(load_config(self.config, {"task.start": position}))
        self.session.start_lift(position)
        return self.session.monitor_lift(lambda _: None)

    def run_controller(self, controller, duration):
        """Command `controller(status)` for each sample, for `duration` s or until the run ends."""
        status, deadline = self.connection.status, self.port.get_time() + duration
        while status.state == State.RUNNING and self.port.get_time() < deadline:
            if status.flags & IS_SAMPLE:
                self.port.write(encode_force_command(status.sample_index, controller(status)))
            status = self.connection.read_status()
        return status

    def wait_without_commands(self, duration):
        """Send nothing for `duration` s, and return the latest status."""
        deadline = self.port.get_time() + duration
        while self.port.get_time() < deadline:
            self.connection.read_status()
        return self.connection.status

    def wait_until_parked(self):
        """Send nothing until the board has parked by itself."""
        deadline = self.port.get_time() + _PARKING_TIMEOUT
        while not self.connection.status.is_parked and self.port.get_time() < deadline:
            self.connection.read_status()
        return self.connection.status

    def add_tick_callback(self, on_tick):
        """Call `on_tick(duty)` after each firmware tick."""
        step_board = self.mock.board.tick

        def step_board_and_call_hooks(*arguments):
            duty = step_board(*arguments)
            on_tick(duty)
            return duty

        self.mock.board.tick = step_board_and_call_hooks
