"""Run a trainer to completion and write its directory: history, checkpoints, policy and summary."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from hil.config.migrations import TRAINING_FORMAT
from hil.errors import BadInput, Interrupted
from hil.storage.files import open_atomically, write_json_atomically
from hil.storage.training_directory import HISTORY_FILE, POLICY_FILE, SUMMARY_FILE, TrainingSummary
from hil.train.checkpoint import Checkpoint, TrainingJob, translate_checkpoint_errors, write_checkpoint
from hil.train.command_line import format_resume_command
from hil.train.environment import TrainingEnvironment
from hil.train.export import serialize_policy
from hil.train.results import HistoryRow, ProgressCallback, TrainingResult
from hil.train.rig_environment import RigEnvironment
from hil.train.trainer import Trainer

_LOCK_FILE = ".lock"
_MIN_MULTITHREADED_WIDTH = 200  # a narrower matrix product takes less time than waking a second thread


def execute_job(
    job: TrainingJob,
    create_directory: Callable[[], Path],
    checkpoint: Checkpoint | None,
    on_progress: ProgressCallback | None,
) -> TrainingResult:
    """Train until the budget is used or the threshold is met.

    Args:
        job: What to train.
        create_directory: Returns the training directory. Called only after `job` has been validated.
        checkpoint: The state to resume from, or None. Its state dict is cleared, to free the memory.
        on_progress: Called after each iteration.
    """
    settings = job.config.train
    thread_count = settings.threads or torch.get_num_threads()
    torch_thread_count = thread_count if min(settings.critic_hidden) >= _MIN_MULTITHREADED_WIDTH else 1
    with _configure_torch(torch_thread_count), closing(_create_environment(job, thread_count)) as environment:
        trainer = Trainer(settings, environment)
        training_directory = create_directory()
        with _lock_directory(training_directory):
            if checkpoint is not None:
                _check_resumed_spaces(checkpoint, environment, training_directory)
                with translate_checkpoint_errors(training_directory):
                    trainer.load_state_dict(checkpoint.state_dict)
                    checkpoint.state_dict.clear()
            (training_directory / SUMMARY_FILE).unlink(missing_ok=True)
            _save_checkpoint_and_policy(job, trainer, training_directory)
            resume_command = format_resume_command(training_directory, job.environment_id)
            with _suggest_resuming(resume_command):
                trainer.evaluate_actor(trainer.best_actor)  # compiles the kernel before the timer starts
                with _defer_signals() as stop_event:
                    _run_iterations(job, trainer, training_directory, on_progress, stop_event)
                    _save_checkpoint_and_policy(job, trainer, training_directory)
                if not trainer.is_finished:
                    raise Interrupted(
                        f"interrupted after iteration {len(trainer.history)}. Resume with: {resume_command}"
                    )
                summary = _build_summary(job, trainer)
            write_json_atomically(training_directory / SUMMARY_FILE, summary)
    return {**summary, "folder": str(training_directory)}


def _create_environment(job: TrainingJob, thread_count: int) -> TrainingEnvironment:
    if job.environment_id is None:
        return RigEnvironment(job.config, thread_count)
    from hil.train.gym_environment import GymEnvironment

    return GymEnvironment(job.environment_id, job.config.train)


def _check_resumed_spaces(
    checkpoint: Checkpoint, environment: TrainingEnvironment, training_directory: Path
) -> None:
    """The stored weights are meaningless if an environment's code now declares other spaces."""
    environment_id = checkpoint.job.environment_id
    if environment_id and not (
        checkpoint.observation_layout == environment.observation_layout
        and all(map(np.array_equal, checkpoint.normalization, environment.normalization, strict=True))
    ):
        raise BadInput(
            f"the observation_space or action_space of {environment_id} has changed since "
            f"{training_directory} was trained: restore it, or train into a new directory"
        )


def _run_iterations(
    job: TrainingJob,
    trainer: Trainer,
    training_directory: Path,
    on_progress: ProgressCallback | None,
    stop_event: threading.Event,
) -> None:
    settings = job.config.train
    with (training_directory / HISTORY_FILE).open("w", buffering=1) as history_file:
        # Discard the rows after the checkpoint: their iterations run again.
        history_file.write("".join(map(_format_history_row, trainer.history)))
        checkpoint_time = time.perf_counter()
        start_time = checkpoint_time - trainer.elapsed_seconds
        while not (trainer.is_finished or stop_event.is_set()):
            row = trainer.run_iteration()
            current_time = time.perf_counter()
            row["seconds"] = trainer.elapsed_seconds = round(current_time - start_time, 4)
            history_file.write(_format_history_row(row))
            if on_progress is not None:
                on_progress(row | {"iterations": settings.max_iterations})
            if current_time - checkpoint_time >= settings.checkpoint_seconds:
                _save_checkpoint_and_policy(job, trainer, training_directory)
                checkpoint_time = time.perf_counter()


def _format_history_row(row: HistoryRow) -> str:
    """Return the CSV line of `row`, preceded by the header if it is the first row."""
    header = ",".join(row) + "\n" if row["iteration"] == 1 else ""
    return header + ",".join("" if math.isnan(value) else f"{value:.12g}" for value in row.values()) + "\n"


def _save_checkpoint_and_policy(job: TrainingJob, trainer: Trainer, training_directory: Path) -> None:
    environment = trainer.environment
    checkpoint = Checkpoint(
        job, environment.normalization, environment.observation_layout, trainer.get_state_dict()
    )
    write_checkpoint(training_directory, checkpoint)
    if checkpoint.has_policy:
        with open_atomically(training_directory / POLICY_FILE) as policy_file:
            policy_file.write(serialize_policy(checkpoint))


def _build_summary(job: TrainingJob, trainer: Trainer) -> TrainingSummary:
    settings, history, threshold_iteration = job.config.train, trainer.history, trainer.threshold_iteration
    evaluation = trainer.evaluate_actor(trainer.best_actor)
    best_row = max(history[min(settings.window, len(history)) - 1 :], key=lambda row: row["average"])
    return {
        "format": TRAINING_FORMAT.version,
        "algo": settings.algo,
        "seed": settings.seed,
        "environment": job.environment_id,
        "command": job.command,
        "iterations": len(history),
        "steps": trainer.step_count,
        "seconds": trainer.elapsed_seconds,
        "threshold": settings.threshold,
        "reached_at": threshold_iteration or None,
        "reached_seconds": history[threshold_iteration - 1]["seconds"] if threshold_iteration else None,
        "final_return": history[-1]["return"],
        "final_average": history[-1]["average"],
        "best_average": best_row["average"],
        "best_average_at": int(best_row["iteration"]),
        "policy_from": trainer.best_iteration,
        "policy_return": float(evaluation.returns[0]),
        "policy_crashes": job.environment_id is None and bool(evaluation.crash_counts[0]),
        "validation": None if trainer.environment.validation_scenarios is None else trainer.best_score,
    }


@contextmanager
def _suggest_resuming(resume_command: str) -> Iterator[None]:
    """An environment fails within an iteration, whose partial state cannot be saved."""
    try:
        yield
    except BadInput as error:
        raise BadInput(
            f"{error}. After correcting it, resume from the last checkpoint with: {resume_command}"
        ) from error


@contextmanager
def _configure_torch(thread_count: int) -> Iterator[None]:
    """Set the thread count, disable autograd and flush denormals, which are slow and negligible."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_thread_count)


@contextmanager
def _lock_directory(training_directory: Path) -> Iterator[None]:
    try:
        lock = FileLock(training_directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise BadInput(f"{training_directory} is locked by another hil train process") from error
    with lock:
        yield


@contextmanager
def _defer_signals() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM only sets the event, so that the iteration is saved. The second raises."""
    stop_event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()

    def handle_signal(*_: object) -> None:
        if stop_event.is_set():
            raise KeyboardInterrupt
        stop_event.set()

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
