"""Framing without I/O: a frame is the COBS encoding of a payload and its CRC-32, between zero bytes."""

import zlib

from cobs import cobs

MAX_PAYLOAD = 248
_CRC_BYTES = 4
_MAX_ENCODED_BYTES = MAX_PAYLOAD + _CRC_BYTES + 1


def _compute_crc(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CRC_BYTES, "little")


def encode_frame(payload: bytes) -> bytes:
    return b"\0%b\0" % cobs.encode(payload + _compute_crc(payload))


class FrameReader:
    """Buffers at most one frame, and resynchronizes at the next delimiter after invalid bytes."""

    def __init__(self) -> None:
        self.rejected_frame_count = 0
        self._partial_frame = b""

    def feed_bytes(self, data: bytes) -> list[bytes]:
        """Return the payloads of the valid frames that `data` completes."""
        *encoded_frames, partial_frame = (self._partial_frame + data).split(b"\0")
        self._partial_frame = partial_frame[: _MAX_ENCODED_BYTES + 1]
        payloads = [_decode_frame(encoded_frame) for encoded_frame in encoded_frames if encoded_frame]
        self.rejected_frame_count += payloads.count(b"")
        return [payload for payload in payloads if payload]


def _decode_frame(encoded_frame: bytes) -> bytes:
    """Return the payload, or empty bytes if the length, the COBS encoding or the CRC is invalid."""
    if len(encoded_frame) > _MAX_ENCODED_BYTES:
        return b""
    try:
        decoded_frame: bytes = cobs.decode(encoded_frame)
    except cobs.DecodeError:
        return b""
    payload = decoded_frame[:-_CRC_BYTES]
    return payload if decoded_frame[-_CRC_BYTES:] == _compute_crc(payload) else b""
