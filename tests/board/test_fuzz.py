import pytest

from tests.harness.frame_fuzzing import fuzz_parsers


def test_parsers_reject_a_million_corrupted_frames_and_lose_no_valid_frame(toolchain):
    assert fuzz_parsers(1_000_000, seed=0) == 1_000_000


def test_fuzzer_detects_parser_that_ignores_checksum(toolchain, mocker):
    mocker.patch("hil.protocol.frames._decode_frame", lambda encoded_frame: encoded_frame)
    with pytest.raises(AssertionError, match="Python"):
        fuzz_parsers(100, seed=0)
