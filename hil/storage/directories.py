"""Output directories, which never contain earlier results."""

from datetime import datetime
from itertools import count
from pathlib import Path

from hil.errors import BadInput
from hil.storage.files import OptionalPath, OutputExistsError


def require_empty_directory(path: OptionalPath) -> None:
    """Raise unless `path` is None, absent or an empty directory."""
    if path is not None and Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        raise OutputExistsError(path, "specify a new or empty directory")


def create_output_directory(path: OptionalPath, command_name: str) -> Path:
    """Create `path`, which may exist if empty. If it is None, create runs/TIMESTAMP-`command_name`."""
    try:
        if path is None:
            return _create_timestamped_directory(command_name)
        require_empty_directory(path)
        output_directory = Path(path)
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot create the directory {error.filename}: {error.strerror}") from error
    return output_directory


def _create_timestamped_directory(command_name: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command_name}"
    Path("runs").mkdir(exist_ok=True)
    for attempt in count(1):
        directory = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            directory.mkdir()
        except FileExistsError:
            continue
        break
    return directory
