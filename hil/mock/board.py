"""The firmware core, compiled for the host."""

import ctypes
from functools import cache
from importlib.util import find_spec
from typing import Any

from hil.boards.target import TickFunction
from hil.errors import BadInput
from hil.protocol.messages import BoardConstants, encode_board_constants

# Bits of `switches`, as in firmware/core/machine.h.
HOME_SWITCH = 1
LIMIT_SWITCH = 2
ESTOP_SWITCH = 4

_OUTPUT_BUFFER_SIZE = 1024  # bytes


@cache
def get_core_library() -> ctypes.CDLL:
    module_spec = find_spec("hil.mock._core")
    if module_spec is None or module_spec.origin is None:
        raise BadInput(
            "the mock runs the firmware's C code, but hil was installed without a C compiler. Install one "
            "(build-essential, Xcode's command line tools or Visual Studio's build tools), "
            "then reinstall hil"
        )
    return _load_core_library(module_spec.origin)


def _load_core_library(library_path: str) -> ctypes.CDLL:
    # PyDLL holds the GIL during a call: a tick takes far less time than releasing and reacquiring it.
    library = ctypes.PyDLL(library_path)
    handle_type, size_type, buffer_type = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
    signatures: tuple[tuple[Any, Any, list[Any]], ...] = (
        (library.board_get_size, size_type, []),
        (library.board_power_up, None, [handle_type, buffer_type]),
        (library.board_trigger_reset, None, [handle_type]),
        (library.board_trigger_hang, None, [handle_type]),
        (library.board_run_tick, ctypes.c_float, [handle_type, ctypes.c_uint32, ctypes.c_uint8]),
        (library.board_receive_bytes, None, [handle_type, buffer_type, size_type]),
        (library.board_read_output, size_type, [handle_type, buffer_type]),
        (library.board_get_ticks_until_output, ctypes.c_uint32, [handle_type]),
    )
    for function, return_type, argument_types in signatures:
        function.restype, function.argtypes = return_type, argument_types
    return library


class CoreBoard:
    """A `SimulatedBoard` that calls `firmware/host/board.c` in this process."""

    def __init__(self, constants: BoardConstants) -> None:
        self._library = get_core_library()
        self._state_buffer = ctypes.create_string_buffer(self._library.board_get_size())
        self._output_buffer = ctypes.create_string_buffer(_OUTPUT_BUFFER_SIZE)
        self.handle = ctypes.addressof(self._state_buffer)
        self.tick: TickFunction = self._library.board_run_tick
        self._library.board_power_up(self.handle, encode_board_constants(constants))

    def receive_bytes(self, data: bytes) -> None:
        self._library.board_receive_bytes(self.handle, data, len(data))

    def read_output(self) -> bytes:
        output_length = self._library.board_read_output(self.handle, self._output_buffer)
        return ctypes.string_at(self._output_buffer, output_length)

    def get_ticks_until_output(self) -> int:
        return int(self._library.board_get_ticks_until_output(self.handle))

    def trigger_reset(self) -> None:
        self._library.board_trigger_reset(self.handle)

    def trigger_hang(self) -> None:
        self._library.board_trigger_hang(self.handle)

    def close(self) -> None:
        """Do nothing: the garbage collector frees the buffers."""
