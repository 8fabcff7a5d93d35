import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import LinkFailed
from hil.protocol.frames import MAX_PAYLOAD, FrameReader, encode_frame
from hil.protocol.messages import (
    PROTOCOL_VERSION,
    Command,
    Fault,
    RejectionReason,
    State,
    Status,
    decode_message,
    encode_command,
    encode_status,
)

PAYLOADS = st.binary(min_size=1, max_size=MAX_PAYLOAD)


def test_checksum_is_standard_crc32():
    assert encode_frame(b"123456789") == b"\0\x0e123456789" + (0xCBF43926).to_bytes(4, "little") + b"\0"


@given(st.lists(PAYLOADS, max_size=4), st.integers(1, 300))
def test_frames_are_reassembled_for_any_chunk_size(payloads, chunk_size):
    stream, reader = b"".join(map(encode_frame, payloads)), FrameReader()
    chunks = [stream[offset : offset + chunk_size] for offset in range(0, len(stream), chunk_size)]
    assert [payload for chunk in chunks for payload in reader.feed_bytes(chunk)] == payloads
    assert reader.rejected_frame_count == 0


@given(st.binary(max_size=600), PAYLOADS)
def test_reader_resynchronizes_after_invalid_bytes(invalid_bytes, payload):
    reader = FrameReader()
    assert (reader.feed_bytes(invalid_bytes) + reader.feed_bytes(encode_frame(payload)))[-1] == payload


def test_oversized_frame_is_dropped_and_counted():
    reader = FrameReader()
    assert reader.feed_bytes(encode_frame(b"x" * (MAX_PAYLOAD + 1))) == []
    assert reader.rejected_frame_count == 1


def test_status_round_trips():
    status = Status(7, RejectionReason.BUSY, State.RUNNING, Fault.LIMIT, 5, 2, 2**32 - 1, 1.5, -0.25, 10.0)
    assert [decode_message(payload) for payload in FrameReader().feed_bytes(encode_status(status))] == [
        status
    ]


def test_echoed_command_decodes_to_none():
    assert [
        decode_message(payload) for payload in FrameReader().feed_bytes(encode_command(Command.HELLO))
    ] == [None]


@pytest.mark.parametrize("payload", [b"", b"\x82short", b"\x82\0\0\x63" + bytes(19)])
def test_malformed_message_raises_link_failed(payload):
    with pytest.raises(LinkFailed, match="cannot decode"):
        decode_message(bytes([PROTOCOL_VERSION]) + payload)
