"""`mock`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from hil.config import ConfigSource, Overrides, load_config
from hil.errors import BadInput
from hil.runtime.run_state import SharedRunState, handle_stop_signals
from hil.storage.files import OptionalPath, PathSource


def mock(
    link: PathSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    board: str | None = None,
    faults: Sequence[str] = (),
    truth: OptionalPath = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Serve a mock rig on a pseudo-terminal, until Ctrl-C or SIGTERM.

    Args:
        link: The path of the symbolic link to create for the pseudo-terminal.
        config: A built-in configuration name, a YAML file or a `Config`. None selects `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        board: `core`, or a board target to emulate, such as `uno`. None keeps `mock.board`.
        faults: Faults to inject in addition to `mock.faults`, each as `NAME@SECONDS`.
        truth: A new or empty CSV file for the true t,x,v,force at 100 Hz. None writes none.
        on_ready: Called each time that `link` has been created, also after an `unplug` fault.
    """
    if sys.platform == "win32":
        raise BadInput("Windows has no pseudo-terminals: use `hil run --port mock`")
    from hil.mock.terminal import run_mock_server  # imports POSIX-only modules

    base_config, run_state = load_config(config, overrides), SharedRunState()
    mock_overrides = {"board": board or base_config.mock.board, "faults": (*base_config.mock.faults, *faults)}
    resolved_config = load_config(base_config, {"mock": mock_overrides})
    with handle_stop_signals(run_state):
        run_mock_server(
            resolved_config, Path(link), truth, on_ready, lambda: run_state.stop_request_count > 0
        )
