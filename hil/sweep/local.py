"""Run trials in worker processes on this machine."""

import os
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path

from hil.parallel import WorkerPool
from hil.sweep.trial import Trial, TrialCompletion
from hil.sweep.worker import execute_trial, get_error_message


def run_local_trials(
    trials: Sequence[Trial], trials_directory: Path, worker_count: int | None
) -> Generator[TrialCompletion]:
    """Yield trials as they end. Closing the generator kills the running ones; their checkpoints remain.

    `trials_directory` must be absolute. If `worker_count` is None, there is one worker per core.
    """
    tasks = [partial(execute_trial, trial, trials_directory / trial.digest, Path.cwd()) for trial in trials]
    with WorkerPool(min(worker_count or os.process_cpu_count() or 1, len(trials))) as pool:
        for trial_index, future in pool.run_tasks(tasks):
            yield TrialCompletion(trials[trial_index], get_error_message(future))
