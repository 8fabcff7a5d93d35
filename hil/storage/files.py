"""File writes that never overwrite a result and never leave a partial file."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hil.errors import BadInput

PathSource = str | os.PathLike[str]
OptionalPath = PathSource | None


class OutputExistsError(BadInput):
    def __init__(self, path: PathSource, recovery_hint: str = "specify a new path") -> None:
        super().__init__(f"{path} exists already, and results are never overwritten: {recovery_hint}")


def require_new_file(path: PathSource, *, allow_empty: bool = False) -> None:
    """Raise if `path` exists. With `allow_empty`, only if it is a regular file with content."""
    file_path = Path(path)
    if (file_path.is_file() and file_path.stat().st_size) if allow_empty else os.path.lexists(file_path):
        raise OutputExistsError(path)


def prepare_output_file(path: PathSource, option: str, suffixes: tuple[str, ...]) -> Path:
    """Validate the value `path` of `option` and create its parent directory, before the work begins."""
    file_path = Path(path)
    if file_path.suffix.lower() not in suffixes:
        raise BadInput(f"{option} {file_path} must end in one of {', '.join(suffixes)}")
    require_new_file(file_path)
    file_path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(file_path.parent, os.W_OK):
        raise BadInput(f"cannot write in {file_path.parent}")
    return file_path


def write_new_file(path: PathSource, content: bytes) -> None:
    """Create `path` exclusively. If the write fails, the file is removed."""
    try:
        file = Path(path).open("xb")  # noqa: SIM115 (only a file that was created here may be removed)
        try:
            with file:
                file.write(content)
        except OSError:
            Path(path).unlink()
            raise
    except FileExistsError as error:
        raise OutputExistsError(path) from error
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for replacement. If the process is killed, it holds either the old or the new content."""
    temporary_path = path.with_name(f"{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json_atomically(path: Path, document: Mapping[str, object]) -> None:
    with open_atomically(path) as file:
        file.write(json.dumps(document, indent=2, allow_nan=False).encode() + b"\n")
