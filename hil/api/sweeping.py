"""`sweep`."""

from collections.abc import Callable, Sequence

from hil.config import ConfigSource, Overrides
from hil.errors import BadInput
from hil.storage.files import OptionalPath, PathSource
from hil.sweep.plan import load_plan
from hil.sweep.results import SweepResult
from hil.sweep.runner import run_sweep


def sweep(
    file: PathSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    seeds: int | Sequence[int] | None = None,
    out: OptionalPath = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> SweepResult:
    """Train those trials of a sweep that `out` does not contain yet, and write its tables and plots.

    Args:
        file: A sweep file, or the name of a built-in sweep.
        config: A built-in configuration name, a YAML file or a `Config`. None keeps the sweep file's.
        overrides: Settings to change in every cell, as a mapping of dotted keys or as `key=value` strings.
        seeds: A number of seeds, counted from 0, or a list of seeds. None keeps the sweep file's.
        out: The output directory, which sweeps can share. None selects runs/sweeps.
        jobs: The number of local worker processes. None starts one per core.
        cluster: The address of a Dask scheduler whose workers train the trials. It excludes `jobs`.
        progress: Called with a line of text at the start and as each trial ends.

    Returns:
        The content of sweep.json. A failed trial is counted in `failed` and raises no exception.
    """
    if jobs is not None and (jobs < 1 or cluster):
        raise BadInput(f"--jobs {jobs} counts local processes: specify 1 or more, or omit it with --cluster")
    plan = load_plan(file, config, overrides, seeds)
    return run_sweep(plan, out, jobs, cluster, progress or (lambda _: None))
