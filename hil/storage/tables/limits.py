"""The size limits of a table."""

from hil.errors import BadInput

MAX_TABLE_BYTES = 256 * 1024 * 1024
MAX_LINE_COUNT = 10_000_000
MAX_COLUMN_COUNT = 1000
MAX_CELL_COUNT = 50_000_000


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_TABLE_BYTES:
        raise BadInput(f"its content is larger than {MAX_TABLE_BYTES >> 20} MiB, the limit for a table")


def check_shape(line_count: int, column_count: int) -> None:
    for count, limit, noun in (
        (line_count, MAX_LINE_COUNT, "lines"),
        (column_count, MAX_COLUMN_COUNT, "columns"),
        (line_count * column_count, MAX_CELL_COUNT, "cells"),
    ):
        if count > limit:
            raise BadInput(f"it has {count:,} {noun}; the limit for a table is {limit:,}")
