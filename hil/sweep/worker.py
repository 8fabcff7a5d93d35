"""The training and evaluation of one trial, in a worker process."""

import os
import shutil
import tempfile
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from hil.analysis.evaluation import simulate_run
from hil.config import Config
from hil.config.migrations import SWEEP_FORMAT
from hil.controllers.run_request import load_run_request
from hil.errors import HilError
from hil.parallel import WorkerDiedError, get_task_result
from hil.storage.files import write_json_atomically
from hil.storage.run_format import RunOutcome
from hil.storage.training_directory import CHECKPOINT_FILE, POLICY_FILE, read_history
from hil.sweep.results import TrialMetrics, TrialRecord
from hil.sweep.trial import TRIAL_RECORD_FILE, Trial, create_lock, read_trial_record
from hil.train.jobs import run_training


def execute_trial(trial: Trial, trial_directory: Path, working_directory: Path) -> str | None:
    """The task of a worker process. Return the error message if `trial` fails.

    A message is returned because an environment's own exception may not survive pickling.
    Relative paths in the trial's configuration are resolved against `working_directory`.
    """
    try:
        os.chdir(working_directory)
        train_trial(Config.model_validate_json(trial.config_json), trial.environment_id, trial_directory)
    except HilError as error:
        return str(error)
    except BaseException as error:  # loky would raise even a SystemExit in the parent
        return f"{type(error).__name__}: {error}"
    return None


def get_error_message(future: Future[str | None]) -> str | None:
    """In the parent, return the result of `execute_trial`, or the cause if its process died."""
    try:
        return get_task_result(future)
    except WorkerDiedError as error:
        return str(error)


def train_trial(config: Config, environment_id: str | None, trial_directory: Path) -> None:
    """Complete `trial_directory`, from its checkpoint if it has one."""
    with create_lock(trial_directory.parent, trial_directory.name):
        if read_trial_record(trial_directory):
            return
        checkpoint_path = trial_directory / CHECKPOINT_FILE
        has_checkpoint = checkpoint_path.exists()
        if trial_directory.exists() and not has_checkpoint:
            shutil.rmtree(trial_directory)
        start_cpu_time = time.process_time()
        summary = run_training(
            config, output_directory=trial_directory, resume=has_checkpoint, env=environment_id
        )
        cpu_seconds = None if has_checkpoint else time.process_time() - start_cpu_time
        history, threshold_iteration = read_history(trial_directory), summary["reached_at"]
        metrics: TrialMetrics = {
            "reached_at": threshold_iteration,
            "reached_seconds": summary["reached_seconds"],
            "final_average": summary["final_average"],
            "best_average": summary["best_average"],
            "best_average_at": summary["best_average_at"],
            "iterations": summary["iterations"],
            "steps": summary["steps"],
            "seconds": summary["seconds"],
            "cpu_seconds": cpu_seconds,
            "reached_steps": threshold_iteration and int(history["steps"][threshold_iteration - 1]),
            "fall": float((np.maximum.accumulate(history["average"]) - history["average"]).max()),
        }
        if environment_id:
            metrics["return"] = summary["policy_return"]
        else:
            metrics |= _evaluate_policy(trial_directory / POLICY_FILE)
        record: TrialRecord = {
            "format": SWEEP_FORMAT.version,
            "figures": metrics,
            "env": environment_id,
            "config": config.model_dump(),
        }
        write_json_atomically(trial_directory / TRIAL_RECORD_FILE, record)
        checkpoint_path.unlink()  # it contains the replay buffer, so a thousand of them would fill a disk


def _evaluate_policy(policy_path: Path) -> TrialMetrics:
    with tempfile.TemporaryDirectory() as run_directory:
        record = simulate_run(load_run_request(policy_path), run_directory)
    run_metrics = record["metrics"]
    # A run that stopped early has a valid return, but its sums of error and effort are too low.
    full_run_metrics = run_metrics if record["outcome"] == RunOutcome.COMPLETED else None
    return {
        "return": run_metrics["return"] if run_metrics else None,
        "outcome": record["outcome"],
        "iae": full_run_metrics["iae"] if full_run_metrics else None,
        "steady_error": full_run_metrics["steady_error"] if full_run_metrics else None,
        "effort": full_run_metrics["effort"] if full_run_metrics else None,
        "total_variation": full_run_metrics["total_variation"] if full_run_metrics else None,
    }
