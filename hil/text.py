"""Decode the text files that users save."""

import chardet

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or cp1252, without a byte-order mark. Invalid bytes become U+FFFD."""
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8", "replace")
