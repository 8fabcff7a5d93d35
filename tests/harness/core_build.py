"""Builds of the firmware core whose structs and functions are accessible through cffi."""

import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cffi import FFI

REPOSITORY_ROOT = Path(__file__).parents[2]
CORE_DIRECTORY = REPOSITORY_ROOT / "firmware" / "core"
CORE_TEST_DIRECTORY = REPOSITORY_ROOT / "tests" / "safety" / "core"
# frame.c contains no safety logic. tools/board/fuzz.py tests it.
SAFETY_SOURCES = sorted(
    {*CORE_DIRECTORY.glob("*.c"), CORE_DIRECTORY / "numbers.h"} - {CORE_DIRECTORY / "frame.c"}
)

_COMPILER_FLAGS = ("-std=c99", "-ffp-contract=off", "-fPIC", "-pipe")

_active_library: Any = None


def compile_sources(sources: Iterable[Path], output_directory: Path, *flags: str) -> list[Path]:
    """Return the paths of the object files."""
    source_paths = list(sources)
    command = ["gcc", *_COMPILER_FLAGS, *flags, "-c", *source_paths]
    subprocess.run(command, cwd=output_directory, check=True, capture_output=True)
    return [output_directory / f"{path.stem}.o" for path in source_paths]


def link_library(object_paths: Iterable[Path], library_path: Path, *flags: str) -> Path:
    subprocess.run(["gcc", "-shared", *flags, *object_paths, "-o", library_path], check=True)
    return library_path


@cache
def get_ffi() -> FFI:
    """Parse the core's headers. The standard headers are stubbed: cffi has their types built in."""
    with TemporaryDirectory() as stub_directory:
        for header_name in ("stdbool.h", "stdint.h"):
            Path(stub_directory, header_name).touch()
        command = ["gcc", "-E", "-P", "-nostdinc", "-I", stub_directory, CORE_DIRECTORY / "device.h"]
        declarations = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    ffi = FFI()
    ffi.cdef(re.sub(r"\bbool\b", "_Bool", declarations))
    return ffi


def load_library(library_path: Path) -> Any:
    """Load `library_path` as the build under test. Coverage and mutation testing load their own builds."""
    global _active_library
    _active_library = get_ffi().dlopen(str(library_path))
    return _active_library


def get_library() -> Any:
    """Return the build under test. If none is loaded, build the unmodified sources."""
    if _active_library is None:
        with TemporaryDirectory() as directory_name:
            build_directory = Path(directory_name)
            object_paths = compile_sources(CORE_DIRECTORY.glob("*.c"), build_directory, "-O2")
            load_library(link_library(object_paths, build_directory / "core.so"))
    return _active_library
