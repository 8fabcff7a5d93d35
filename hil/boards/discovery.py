"""Describe the serial ports, and the board on one of them."""

import os
from typing import NamedTuple, TypedDict

from serial.tools import list_ports

from hil.boards.target import load_board_target
from hil.config.boards import DEFAULT_BOARD_TARGET
from hil.protocol.messages import PROTOCOL_VERSION, BoardConstants, Status
from hil.protocol.serialization import (
    SerializedBoardConstants,
    SerializedStatus,
    serialize_board_constants,
    serialize_status,
)

# FTDI and WCH. Their adapters run at the requested rate, whereas an Uno's 16U2 has the board's divider error.
_EXACT_RATE_VENDOR_IDS = (0x0403, 0x1A86)


class Handshake(NamedTuple):
    """What the board on `port_name` reported when the host connected."""

    port_name: str
    status: Status
    constants: BoardConstants


class PortDescription(TypedDict):
    port: str
    description: str
    usb_id: str | None  # vendor:product
    serial_number: str | None


class BoardDescription(SerializedStatus):
    port: str
    protocol: int
    build: SerializedBoardConstants


class PortsResult(TypedDict):
    ports: list[PortDescription]
    board: BoardDescription | None


def list_serial_ports() -> list[PortDescription]:
    """Describe each serial port without opening it."""
    return [
        {
            "port": port_info.device,
            "description": port_info.description,
            "usb_id": None if port_info.vid is None else f"{port_info.vid:04x}:{port_info.pid:04x}",
            "serial_number": port_info.serial_number,
        }
        for port_info in sorted(list_ports.comports())
    ]


def select_adapter_baud(port_name: str, baud: int) -> int:
    """Return the rate at which the adapter on `port_name` matches a board that was built for `baud`."""
    actual_baud = dict(load_board_target(DEFAULT_BOARD_TARGET).limits.inexact_baud_rates).get(baud)
    device_names = (port_name, os.path.realpath(port_name))
    if actual_baud and any(
        port_info.device in device_names and port_info.vid in _EXACT_RATE_VENDOR_IDS
        for port_info in list_ports.comports()
    ):
        return actual_baud
    return baud


def describe_board(handshake: Handshake) -> BoardDescription:
    return {
        "port": handshake.port_name,
        "protocol": PROTOCOL_VERSION,
        **serialize_status(handshake.status),
        "build": serialize_board_constants(handshake.constants),
    }
