"""Fuzz the C and Python frame parsers with corrupted frames, each followed by a valid one."""

import random
import subprocess
import tempfile
from pathlib import Path

from hil.boards.toolchain import C_COMPILER, run_tool
from hil.config import load_config
from hil.protocol.frames import MAX_PAYLOAD, FrameReader, encode_frame
from hil.protocol.messages import (
    PROTOCOL_VERSION,
    Command,
    encode_board_constants,
    encode_command,
    encode_force_command,
    encode_position,
)
from hil.resources import get_resource_path
from hil.safety.firmware_settings import compute_board_constants, compute_firmware_settings

_BATCH_SIZE = 50_000  # frames
_CHUNK_SIZE = 997  # bytes per call of the Python parser
_C_DRIVER_PATH = Path(__file__).parents[2] / "tools/board/fuzz.c"


def flip_bits(rng, data, offset):
    for _ in range(rng.randint(1, 4)):
        data[rng.randrange(len(data))] ^= 1 << rng.getrandbits(3)


def overwrite_bytes(rng, data, offset):
    length = rng.randint(1, 8)
    data[offset : offset + length] = rng.randbytes(length)


def delete_bytes(rng, data, offset):
    del data[offset : offset + rng.randint(1, 4)]


def insert_bytes(rng, data, offset):
    data[offset:offset] = rng.randbytes(rng.randint(1, 4))


def duplicate_bytes(rng, data, offset):
    data[offset:offset] = data[offset : offset + rng.randint(1, 8)]


def swap_bytes(rng, data, offset):
    data[offset - 1], data[offset] = data[offset], data[offset - 1]


def split_frame(rng, data, offset):
    data[offset] = 0


def truncate_frame(rng, data, offset):
    del data[offset + 1 :]


def extend_frame(rng, data, offset):
    data[offset:offset] = rng.randbytes(rng.randint(1, 300)).replace(b"\0", b"\xff")


MUTATORS = (
    flip_bits,
    overwrite_bytes,
    delete_bytes,
    insert_bytes,
    duplicate_bytes,
    swap_bytes,
    split_frame,
    truncate_frame,
    extend_frame,
)


def generate_valid_frames(rng, config):
    """Return real commands, random payloads of every length, and random status messages."""
    settings = compute_firmware_settings(config, compute_board_constants(config))
    frames = [encode_command(Command.CONFIGURE, 1, settings.to_bytes())]
    frames += [encode_frame(rng.randbytes(length)) for length in range(1, MAX_PAYLOAD + 1)]
    for request_number in range(1, 256):
        frames += [encode_command(command, request_number) for command in Command]
        frames += [
            encode_command(command, request_number, encode_position(rng.uniform(-1, 4)))
            for command in (Command.MARK, Command.START)
        ]
        frames += [encode_force_command(request_number, rng.uniform(-20, 20))]
        frames += [encode_frame(bytes((PROTOCOL_VERSION, 0x82)) + rng.randbytes(22))]
    return frames


def corrupt_frame(rng, valid_frame):
    """Mutate a frame and omit its closing delimiter, so that the next frame's opening one must end it."""
    frame_body = valid_frame[1:-1]
    while True:
        data = bytearray(frame_body)
        rng.choice(MUTATORS)(rng, data, rng.randrange(len(data)))
        if frame_body not in data.split(b"\0") and any(data):
            return b"\0" + data


def build_sanitized_parser(build_directory):
    executable_path = Path(build_directory, "fuzz")
    flags = ("-O1", "-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    source_paths = (_C_DRIVER_PATH, *get_resource_path("firmware").glob("core/*.c"))
    run_tool(C_COMPILER, *flags, "-Wall", "-Wextra", "-Werror", *source_paths, "-o", executable_path)
    return executable_path


def fuzz_parsers(frame_count, seed):
    """Raise unless each parser outputs exactly the valid frames. Return the number of corrupted frames."""
    rng, config, reader, corrupted_count = random.Random(seed), load_config(), FrameReader(), 0
    corpus = generate_valid_frames(rng, config)
    encoded_constants = encode_board_constants(compute_board_constants(config))
    with tempfile.TemporaryDirectory() as build_directory:
        executable_path = build_sanitized_parser(build_directory)
        while corrupted_count < frame_count:
            valid_frames = rng.choices(corpus, k=min(_BATCH_SIZE, frame_count - corrupted_count))
            stream = b"".join(corrupt_frame(rng, rng.choice(corpus)) + frame for frame in valid_frames)
            c_output = subprocess.run(
                [executable_path], input=encoded_constants + stream, stdout=subprocess.PIPE, check=True
            ).stdout
            chunks = (stream[offset : offset + _CHUNK_SIZE] for offset in range(0, len(stream), _CHUNK_SIZE))
            python_output = b"".join(
                encode_frame(payload) for chunk in chunks for payload in reader.feed_bytes(chunk)
            )
            for language, output in (("C", c_output), ("Python", python_output)):
                if output != b"".join(valid_frames):
                    raise AssertionError(
                        f"the {language} parser accepted a corrupted frame or lost a valid one (seed {seed})"
                    )
            corrupted_count += len(valid_frames)
    return corrupted_count
