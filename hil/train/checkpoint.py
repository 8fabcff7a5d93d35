"""checkpoint.npz: a JSON header and the complete state of a training run as plain arrays."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.config.loading import load_stored_config
from hil.config.migrations import CHECKPOINT_FORMAT, VERSION_KEY
from hil.errors import BadInput
from hil.storage.files import open_atomically
from hil.storage.training_directory import CHECKPOINT_FILE
from hil.train.normalization import Float32Array, Normalization, ObservationLayout

StateDict = dict[str, NDArray[Any]]

# The trainer's keys that an export reads.
BEST_ACTOR_KEY = "kept"
BEST_SCORE_KEY = "kept_merit"
BEST_ITERATION_KEY = "kept_at"

OBSERVATION_LAYOUT_KEY = "observation_layout"  # of the header and the manifest; absent if it is empty

_HEADER_KEY = "header"
_NORMALIZATION_ATTRIBUTES = {
    "spaces.centre": "observation_offset",
    "spaces.gain": "observation_scale",
    "spaces.middle": "action_offset",
    "spaces.reach": "action_scale",
}


class TrainingJob(NamedTuple):
    config: Config
    environment_id: str | None  # of Gymnasium; None for the simulated rig
    command: str  # that reproduces the run


class Checkpoint(NamedTuple):
    job: TrainingJob
    normalization: Normalization
    observation_layout: ObservationLayout
    state_dict: StateDict  # of the `Trainer`

    @property
    def has_policy(self) -> bool:
        return bool(np.isfinite(self.state_dict[BEST_SCORE_KEY]))

    @property
    def best_actor(self) -> Float32Array:
        return self.state_dict[BEST_ACTOR_KEY]

    @property
    def best_iteration(self) -> int:
        return int(self.state_dict[BEST_ITERATION_KEY])


def write_checkpoint(training_directory: Path, checkpoint: Checkpoint) -> None:
    job = checkpoint.job
    header: dict[str, Any] = {
        "config": job.config.model_dump(),
        "environment": job.environment_id,
        "command": job.command,
        VERSION_KEY: CHECKPOINT_FORMAT.version,
    }
    if checkpoint.observation_layout:
        header[OBSERVATION_LAYOUT_KEY] = checkpoint.observation_layout
    arrays = {_HEADER_KEY: np.array(json.dumps(header)), **checkpoint.state_dict}
    for key, attribute_name in _NORMALIZATION_ATTRIBUTES.items():
        arrays[key] = getattr(checkpoint.normalization, attribute_name)
    with open_atomically(training_directory / CHECKPOINT_FILE) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_checkpoint(training_directory: Path) -> Checkpoint:
    """Read the checkpoint and migrate it to the current format. No code from the file is executed."""
    path = training_directory / CHECKPOINT_FILE
    if not path.is_file():
        raise BadInput(f"{training_directory} is not a training directory: it has no {CHECKPOINT_FILE}")
    with translate_checkpoint_errors(training_directory):
        arrays = _read_arrays(path)
        header = json.loads(arrays.pop(_HEADER_KEY).item())
        if VERSION_KEY not in header:
            raise ValueError(f"the header has no key {VERSION_KEY!r}")
        document = CHECKPOINT_FORMAT.migrate_document(header | {"arrays": arrays}, str(path))
        job = TrainingJob(
            load_stored_config(document["config"], str(path)),
            document["environment"] and str(document["environment"]),
            str(document["command"]),
        )
        state_dict = document["arrays"]
        normalization = Normalization(
            **{
                attribute_name: state_dict.pop(key)
                for key, attribute_name in _NORMALIZATION_ATTRIBUTES.items()
            }
        )
        return Checkpoint(job, normalization, document.get(OBSERVATION_LAYOUT_KEY, []), state_dict)


def _read_arrays(path: Path) -> StateDict:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        members = archive.zip.infolist() if archive.zip else []
        # hil does not compress checkpoints, and a compressed one could exhaust the memory.
        if sum(member.file_size for member in members) > path.stat().st_size:
            raise ValueError("the archive is compressed")
        return dict(archive)


@contextmanager
def translate_checkpoint_errors(training_directory: Path) -> Iterator[None]:
    """Convert the exceptions that malformed checkpoint content causes to a `BadInput` that names the file."""
    try:
        yield
    except (
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
    ) as error:
        raise BadInput(
            f"{training_directory / CHECKPOINT_FILE} is corrupt, or not a checkpoint of hil train"
        ) from error
