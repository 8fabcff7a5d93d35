import json
import os
from typing import NamedTuple

import pytest
from hypothesis import settings

from hil.boards.toolchain import ToolNotFoundError, find_tool
from hil.boards.uno import AVRDUDE
from hil.cli.main import main
from hil.config import load_config
from hil.config.boards import CORE_BOARD, list_mock_boards
from hil.mock.rig import MockRig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def hil(capsys, tmp_path, monkeypatch):
    """A function that runs the CLI in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def toolchain():
    try:
        find_tool(AVRDUDE)
        MockRig(load_config(None, {"mock.board": "uno"})).board.close()
    except ToolNotFoundError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(params=list_mock_boards())
def board_name(request):
    if request.param != CORE_BOARD:
        request.getfixturevalue("toolchain")
    return request.param
