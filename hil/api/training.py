"""`train` and `export`."""

from hil.config import ConfigSource, Overrides
from hil.storage.files import OptionalPath, PathSource
from hil.train.jobs import export_policy, run_training
from hil.train.results import ExportResult, ProgressCallback, TrainingResult


def train(
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    algo: str | None = None,
    seed: int | None = None,
    out: OptionalPath = None,
    resume: bool = False,
    env: str | None = None,
    progress: ProgressCallback | None = None,
) -> TrainingResult:
    """Train a policy on the simulated rig or on a Gymnasium environment.

    Args:
        config: A built-in configuration name, a YAML file or a `Config`. None selects the checkpoint's with
            `resume`, otherwise `gym` with `env`, otherwise `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        algo: The algorithm, such as `es-td3` or `sac`. None keeps `train.algo`.
        seed: The random seed. None keeps `train.seed`.
        out: A new or empty training directory. None creates one under runs/.
        resume: Continue the run in `out` from its checkpoint. It needs no other argument, except the
            `env` of a run on a `MODULE:ID`.
        env: A Gymnasium environment ID, or `MODULE:ID` to import the module that registers it, which may be
            in the current directory. None selects the checkpoint's with `resume`, otherwise the rig.
        progress: Called with each row of the history, plus `iterations`: the maximum number of rows.

    Returns:
        The content of summary.json, and the training directory as `folder`.
    """
    return run_training(
        config,
        overrides,
        algo=algo,
        seed=seed,
        output_directory=out,
        resume=resume,
        env=env,
        on_progress=progress,
    )


def export(folder: PathSource, out: PathSource) -> ExportResult:
    """Write the best policy in a training run's checkpoint as an ONNX file.

    Args:
        folder: A training directory. The run may be unfinished.
        out: The ONNX file to create, which must not exist.

    Returns:
        The file's path and SHA-256, and the iteration and Gymnasium environment that produced the policy.
    """
    return export_policy(folder, out)
