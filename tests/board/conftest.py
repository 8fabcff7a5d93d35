from contextlib import ExitStack, closing
from functools import partial

import pytest

from hil.config import load_config
from hil.mock.ports import VirtualPort
from hil.mock.rig import MockRig
from tests.harness.board import BoardHarness


def _open_harness(exit_stack, board_name, overrides=None, config=None):
    return exit_stack.enter_context(closing(BoardHarness(board_name, overrides, config)))


@pytest.fixture
def create_harness(board_name):
    with ExitStack() as exit_stack:
        yield partial(_open_harness, exit_stack, board_name)


@pytest.fixture
def create_uno_harness(toolchain):
    with ExitStack() as exit_stack:
        yield partial(_open_harness, exit_stack, "uno")


@pytest.fixture
def connect_rig(board_name, mocker):
    """A factory that connects a mock rig in place of any serial port, with settings unknown to the host."""
    with ExitStack() as exit_stack:

        def connect_mock_rig(overrides, config=None):
            rig = MockRig(load_config(config, {"mock.board": board_name, **overrides}))
            exit_stack.callback(rig.board.close)
            port = VirtualPort(rig)
            port.close = lambda: None  # the board outlives each command
            mocker.patch("hil.api.sessions.SerialPort", return_value=port)
            return rig

        yield connect_mock_rig
