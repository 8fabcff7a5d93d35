"""The registry of board targets. It holds import paths, so validating a name imports no target."""

# Name -> "module:class" of an implementation of `hil.boards.target.BoardTarget`. Names are lower case.
BOARD_TARGETS = {
    "uno": "hil.boards.uno:UnoTarget",
}
DEFAULT_BOARD_TARGET = "uno"  # the target of `hil flash`
CORE_BOARD = "core"  # the firmware core compiled for the host; it has no image, so it is not a target


def list_mock_boards() -> list[str]:
    """Return the valid values of `mock.board`."""
    return [CORE_BOARD, *BOARD_TARGETS]
