"""Train the pending trials of a plan, then write its report."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from hil.errors import BadInput, Interrupted
from hil.storage.files import OptionalPath
from hil.sweep.plan import SweepPlan
from hil.sweep.report import SWEEP_RECORD_FILE, write_report
from hil.sweep.results import SweepResult
from hil.sweep.trial import Trial, TrialCompletion, read_trial_record

_DEFAULT_OUTPUT_DIRECTORY = Path("runs", "sweeps")
_TRAINING_PACKAGES = ("torch", "numba", "gymnasium")


def run_sweep(
    plan: SweepPlan,
    output_directory: OptionalPath,
    worker_count: int | None,
    cluster_address: str | None,
    on_message: Callable[[str], None],
) -> SweepResult:
    """Train the trials that `output_directory` lacks. After Ctrl-C, write the report and raise `Interrupted`.

    Args:
        plan: The cells and their trials.
        output_directory: Contains trials/ and one report directory per sweep. None selects runs/sweeps.
        worker_count: The number of local processes. None starts one per core.
        cluster_address: A Dask scheduler, or None to train locally.
        on_message: Receives each line of progress.
    """
    root_directory = Path(output_directory or _DEFAULT_OUTPUT_DIRECTORY)
    trials_directory, report_directory = root_directory.absolute() / "trials", root_directory / plan.name
    has_files = report_directory.exists() and any(report_directory.iterdir())
    if has_files and not (report_directory / SWEEP_RECORD_FILE).exists():
        raise BadInput(
            f"{report_directory} contains files that no sweep wrote: specify another directory with --out"
        )
    errors_by_digest: dict[str, str] = {}
    try:
        if pending_trials := _find_pending_trials(plan, trials_directory, on_message):
            completions = _start_trials(
                pending_trials, trials_directory, worker_count, cluster_address, on_message
            )
            trials_directory.mkdir(parents=True, exist_ok=True)
            cell_names = {trial.digest: cell.name for cell in plan.cells for trial in cell.trials}
            with closing(completions):
                for completion_count, completion in enumerate(completions, start=1):
                    trial = completion.trial
                    outcome = _record_outcome(completion, trials_directory, errors_by_digest)
                    trial_name = f"{cell_names[trial.digest]}, seed {trial.seed}"
                    on_message(f"[{completion_count}/{len(pending_trials)}] {trial_name}: {outcome}")
    except KeyboardInterrupt:
        write_report(plan, trials_directory, errors_by_digest, report_directory)
        raise Interrupted(
            f"the partial results are in {report_directory}; the same command resumes the sweep"
        ) from None
    return write_report(plan, trials_directory, errors_by_digest, report_directory)


def _find_pending_trials(
    plan: SweepPlan, trials_directory: Path, on_message: Callable[[str], None]
) -> list[Trial]:
    # Ordered by seed, so that an interrupted sweep has results for every cell.
    trials_by_seed = zip(*(cell.trials for cell in plan.cells), strict=True)
    trials_by_digest = {trial.digest: trial for trials in trials_by_seed for trial in trials}
    pending_trials = [
        trial
        for digest, trial in trials_by_digest.items()
        if not read_trial_record(trials_directory / digest)
    ]
    on_message(f"{plan.name}: {len(pending_trials)} of {len(trials_by_digest)} trials to train")
    return pending_trials


def _start_trials(
    trials: Sequence[Trial],
    trials_directory: Path,
    worker_count: int | None,
    cluster_address: str | None,
    on_message: Callable[[str], None],
) -> Generator[TrialCompletion]:
    if cluster_address:
        from hil.sweep.cluster import run_cluster_trials

        return run_cluster_trials(trials, trials_directory, cluster_address, on_message)
    # Report a missing extra once, not as a failure of every trial.
    for package_name in _TRAINING_PACKAGES:
        if find_spec(package_name) is None:
            raise ModuleNotFoundError(f"No module named '{package_name}'", name=package_name)
    from hil.sweep.local import run_local_trials

    return run_local_trials(trials, trials_directory, worker_count)


def _record_outcome(
    completion: TrialCompletion, trials_directory: Path, errors_by_digest: dict[str, str]
) -> str:
    """Add a failure to `errors_by_digest`, and return the outcome as text."""
    digest = completion.trial.digest
    if record := read_trial_record(trials_directory / digest):
        return "average {final_average:,.0f} after {seconds:.1f} s".format_map(record["figures"])
    errors_by_digest[digest] = completion.error_message or "its files are missing"
    return f"failed: {errors_by_digest[digest]}"
