"""Opening a port can reset the board, so its bootloader may receive the handshake from any byte on."""

import pytest

from hil.boards.uno import UnoTarget
from hil.config import load_config
from hil.errors import LinkFailed
from hil.mock.ports import VirtualPort
from tests.harness.board import MockHarness

PROGRAM_PAGE = 0x64  # Optiboot's only writing command; version 4.4 erases the page before it validates
# STK500's chip erase, universal command, and writes to flash, EEPROM, fuses and lock bits.
WRITING_COMMANDS = {0x52, 0x56, 0x60, 0x61, 0x62, 0x63, PROGRAM_PAGE, 0x65}
BOOTLOADER_BAUD_RATES = (117647, 58824)


@pytest.fixture(scope="module")
def handshake_bytes():
    """Everything that the host sends to a board that never answers."""
    sent_data = bytearray()

    class RecordingPort(VirtualPort):
        def write(self, data):
            sent_data.extend(data)

    with pytest.raises(LinkFailed, match="no handshake response"):
        MockHarness(load_config(), RecordingPort).open_session()
    assert sent_data
    return bytes(sent_data)


def list_receivable_bytes(data, bit_time_ratio):
    """Return what a UART reads from each falling edge of `data`, if its bits are `bit_time_ratio` as long."""
    levels = [level for byte in data for level in (0, *(byte >> index & 1 for index in range(8)), 1)]
    start_indices = [index for index, level in enumerate(levels) if not level and levels[index - 1]]
    levels += [1] * round(10 * bit_time_ratio)
    return {
        sum(levels[int(start_index + (1 + index + phase) * bit_time_ratio)] << index for index in range(8))
        for start_index in start_indices
        for phase in (0.4, 0.5, 0.6)
    }


def test_handshake_holds_no_writing_command(handshake_bytes):
    assert not WRITING_COMMANDS & set(handshake_bytes)


def test_handshake_is_not_misread_as_page_write_at_any_rate(handshake_bytes):
    limits = UnoTarget.limits
    assert PROGRAM_PAGE in list_receivable_bytes(bytes([0, PROGRAM_PAGE]), 1)
    for host_baud in (*limits.baud_rates, *dict(limits.inexact_baud_rates).values()):
        for bootloader_baud in BOOTLOADER_BAUD_RATES:
            assert PROGRAM_PAGE not in list_receivable_bytes(handshake_bytes, host_baud / bootloader_baud)
