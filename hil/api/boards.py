"""`ports` and `flash`."""

from hil.api.sessions import MOCK_PORT, open_session, reject_mock_overrides
from hil.boards.discovery import Handshake, PortsResult, describe_board, list_serial_ports
from hil.boards.flashing import FlashResult, flash_board
from hil.config import Config, ConfigSource, Overrides, load_config
from hil.config.boards import DEFAULT_BOARD_TARGET
from hil.storage.files import OptionalPath


def ports(
    port: str | None = None, config: ConfigSource | None = None, overrides: Overrides = ()
) -> PortsResult:
    """List the serial ports, and optionally query the board on one.

    Args:
        port: A serial device, a pyserial URL, or `mock`. It is the only port that is opened. None opens none.
        config: A built-in configuration name, a YAML file or a `Config`. None selects `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.

    Returns:
        The list as `ports`, and the status and constants of the board on `port` as `board`.
    """
    resolved_config = load_config(config, overrides)
    reject_mock_overrides(port, overrides)
    return {
        "ports": list_serial_ports(),
        "board": None if port is None else describe_board(_perform_handshake(port, resolved_config)),
    }


def flash(
    port: str | None,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    out: OptionalPath = None,
) -> FlashResult:
    """Build the firmware image for the configured rig, then upload it, save it, or both.

    Args:
        port: The board's local serial device. None omits the upload.
        config: A built-in configuration name, a YAML file or a `Config`. None selects `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        out: A new file for the image, in an existing directory. None omits saving.

    Returns:
        The image's size and constants, and as `board` what the board reports after the upload.
    """
    reject_mock_overrides(port, overrides)
    return flash_board(
        DEFAULT_BOARD_TARGET,
        load_config(config, overrides),
        port,
        out,
        is_mock_port=port == MOCK_PORT,
        perform_handshake=_perform_handshake,
    )


def _perform_handshake(port_name: str, config: Config) -> Handshake:
    with open_session(port_name, config, fast=port_name == MOCK_PORT) as session:
        return Handshake(port_name, session.connection.status, session.connection.constants)
