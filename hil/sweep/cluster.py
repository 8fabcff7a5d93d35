"""Run trials on Dask workers. Settings and files travel as messages, so no file system is shared."""

# mypy: allow-untyped-calls

import json
import logging
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from distributed import Client, KilledWorker, Status, as_completed, get_worker
from distributed.comm.addressing import resolve_address

import hil
from hil.errors import BadInput, LinkFailed
from hil.parallel import WorkerProcess
from hil.sweep.trial import TRIAL_FILES, Trial, TrialCompletion, TrialFailedError, create_lock
from hil.sweep.worker import execute_trial, get_error_message

_CONNECT_TIMEOUT = 5  # s
_STATUS_POLL_INTERVAL = 0.2  # s
_thread_state = threading.local()  # each thread of a Dask worker reuses one `WorkerProcess`


def run_cluster_trials(
    trials: Sequence[Trial], trials_directory: Path, address: str, on_message: Callable[[str], None]
) -> Generator[TrialCompletion]:
    """Yield trials as they end. The scheduler at `address` reassigns the trials of a lost worker."""
    # Otherwise a lost scheduler is logged with a traceback.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        resolve_address(address)
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except ValueError as error:
        raise BadInput(f"--cluster {address}: {error}. Write it as tcp://HOST:8786") from error
    except OSError as error:
        raise LinkFailed(
            f"no Dask scheduler responded at {address} within {_CONNECT_TIMEOUT} s; "
            "start one with: dask scheduler"
        ) from error
    with client:
        if not client.nthreads():
            on_message(f"waiting for workers; start one with: dask worker {address}")
        trials_by_future = {
            client.submit(_train_on_dask_worker, trial, hil.__version__, pure=False): trial
            for trial in trials
        }
        for future in as_completed(trials_by_future, loop=client.loop):
            trial = trials_by_future.pop(future)
            if future.cancelled():
                raise LinkFailed(
                    f"lost the connection to the scheduler at {address}; the same command resumes the sweep"
                )
            try:
                file_contents = future.result()
            except (TrialFailedError, KilledWorker, OSError, ImportError) as error:
                yield TrialCompletion(trial, str(error))
            else:
                _write_trial_files(file_contents, trials_directory / trial.digest)
                yield TrialCompletion(trial, None)


def _write_trial_files(file_contents: dict[str, bytes], trial_directory: Path) -> None:
    with create_lock(trial_directory.parent, trial_directory.name):
        trial_directory.mkdir(exist_ok=True)
        for file_name in TRIAL_FILES:
            (trial_directory / file_name).write_bytes(file_contents[file_name])


def _train_on_dask_worker(trial: Trial, client_version: str) -> dict[str, bytes]:
    if client_version != hil.__version__:
        raise TrialFailedError(f"the worker has hil {hil.__version__}, but the client has {client_version}")
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as temporary_directory:
        working_directory = Path(temporary_directory, "inputs")
        trial_directory = Path(temporary_directory, trial.digest)
        working_directory.mkdir()
        if trial.environment_id:
            working_directory = Path.cwd()  # may contain the environment's module
        elif trial.reference_content is not None:
            settings = json.loads(trial.config_json)
            reference_name = settings["task"]["reference"] = Path(settings["task"]["reference"]).name
            (working_directory / reference_name).write_bytes(trial.reference_content)
            trial = trial._replace(config_json=json.dumps(settings))
        _run_in_child_process(partial(execute_trial, trial, trial_directory, working_directory))
        return {file_name: (trial_directory / file_name).read_bytes() for file_name in TRIAL_FILES}


def _run_in_child_process(task: Callable[[], str | None]) -> None:
    if not hasattr(_thread_state, "process"):
        _thread_state.process = WorkerProcess()
    dask_worker, future = get_worker(), _thread_state.process.submit_task(task)
    while wait([future], _STATUS_POLL_INTERVAL).not_done:
        # loky's exit handler would make a closed Dask worker wait for the whole trial. Not before `closed`:
        # the scheduler would record a failure instead of reassigning the trial.
        if dask_worker.status in (Status.closed, Status.failed):
            _thread_state.process.close()
            raise TrialFailedError(f"the Dask worker {dask_worker.address} was closed")
    if (error_message := get_error_message(future)) is not None:
        raise TrialFailedError(error_message)
