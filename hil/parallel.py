"""Worker processes for the robustness suite and for sweeps. This is the only module that uses loky.

loky starts a new interpreter, so it never forks a threaded process, and it does not import the caller's
script again. An executor fails as a whole when one of its workers dies, so each worker has its own.
"""

import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend import get_context
from loky.backend import resource_tracker as loky_resource_tracker

from hil.errors import HilError

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    # Otherwise loky replaces a worker that has grown by 300 MB, with a warning, and torch loads again.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize),
}
# loky reports an exit code only in its message, as in "{SIGKILL(-9)}".
_EXIT_CODE_PATTERN = re.compile(r"\{\w+\((-?\d+)\)\}")

_spawn_lock = threading.Lock()  # spawning temporarily changes process-wide state
_shared_argument: Any = None  # in a worker: the argument of every task of `WorkerPool.map_tasks`


class WorkerDiedError(HilError):
    """A worker process crashed or was killed before it returned a result."""


class WorkerProcess:
    """A process that runs one task at a time. It starts on the first task, and again after it has died."""

    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._cleanup = ExitStack()

    def submit_task[Result](self, task: Callable[[], Result]) -> Future[Result]:
        """Run `task`, which must be picklable. Read the future with `get_task_result`."""
        if self._executor is not None:
            try:
                future: Future[Result] = self._executor.submit(task)
            except BrokenProcessPool:
                self.close()
            else:
                return future
        # KeyboardInterrupt is raised only in the main thread, where it could leave a partly started process.
        with ThreadPoolExecutor(1) as spawning_thread:
            return spawning_thread.submit(self._start_process, task).result()

    def close(self) -> None:
        """Kill the process and its descendants, without waiting for a running task."""
        self._executor = None
        self._cleanup.close()

    def _start_process[Result](self, first_task: Callable[[], Result]) -> Future[Result]:
        module_paths = _resolve_module_paths()

        # A nested function is pickled by value, so the worker has `module_paths` before it imports hil.
        def bootstrap_worker(parent_connection: Connection) -> None:
            sys.path[:] = module_paths
            import_module("hil.parallel")._initialize_worker(parent_connection)

        reader, writer = multiprocessing.Pipe(duplex=False)
        self._cleanup.callback(writer.close)
        with reader, _spawn_lock, _allow_child_processes():
            if sys.platform != "win32":
                _start_resource_trackers()
                # The worker inherits this thread's mask. Unlike SIG_IGN, it covers the interpreter's start
                # and stays in effect when training installs its own handler.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            self._executor = ProcessPoolExecutor(
                max_workers=1,
                context=get_context("loky"),
                initializer=bootstrap_worker,
                initargs=(reader,),
                env=_WORKER_ENVIRONMENT | _build_import_environment(),
            )
            self._cleanup.callback(self._executor.shutdown, kill_workers=True)
            future: Future[Result] = self._executor.submit(first_task)
        return future


class WorkerPool:
    """A context manager for `worker_count` workers. On exit it kills them."""

    def __init__(self, worker_count: int) -> None:
        self._workers = [WorkerProcess() for _ in range(worker_count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        with ExitStack() as cleanup:  # closes the remaining workers even after a second Ctrl-C
            for worker in self._workers:
                cleanup.callback(worker.close)

    def preload_module(self, module_name: str) -> None:
        """Start the workers, and let them import `module_name` while the caller continues."""
        for worker in self._workers:
            worker.submit_task(partial(_import_module, module_name))

    def run_tasks[Result](
        self, tasks: Iterable[Callable[[], Result]]
    ) -> Generator[tuple[int, Future[Result]]]:
        """Start `tasks` in order, and yield the index and the future of each one as it ends."""
        indexed_tasks = enumerate(tasks)
        assignments: dict[Future[Result], tuple[int, WorkerProcess]] = {}

        def assign_next_task(worker: WorkerProcess) -> None:
            if indexed_task := next(indexed_tasks, None):
                task_index, task = indexed_task
                assignments[worker.submit_task(task)] = task_index, worker

        for worker in self._workers:
            assign_next_task(worker)
        while assignments:
            for future in wait(assignments, return_when=FIRST_COMPLETED).done:
                task_index, worker = assignments.pop(future)
                assign_next_task(worker)
                yield task_index, future

    def map_tasks[Argument, Result](
        self, tasks: Iterable[Callable[[Argument], Result]], shared_argument: Argument
    ) -> list[Result]:
        """Return `task(shared_argument)` for each of `tasks`, in order.

        `shared_argument` is sent once to each worker. A pool without workers runs the tasks in this process.
        """
        if not self._workers:
            return [task(shared_argument) for task in tasks]
        setup_task = partial(_set_shared_argument, shared_argument)
        for setup_future in [worker.submit_task(setup_task) for worker in self._workers]:
            get_task_result(setup_future)
        futures = self.run_tasks(partial(_call_with_shared_argument, task) for task in tasks)
        results = {task_index: get_task_result(future) for task_index, future in futures}
        return [results[task_index] for task_index in range(len(results))]


def get_task_result[Result](future: Future[Result]) -> Result:
    """Wait for a task. Raise its exception, or `WorkerDiedError` with the cause if its process died."""
    try:
        return future.result()
    except BrokenProcessPool as error:
        if match := _EXIT_CODE_PATTERN.search(str(error)):
            exit_code = int(match[1])
            cause = (
                f"was killed by signal {-exit_code}" if exit_code < 0 else f"ended with exit code {exit_code}"
            )
        else:  # loky chains the worker's traceback if a task cannot be unpickled
            cause = "failed: " + str(error.__cause__ or error).strip('"\n').splitlines()[-1]
        raise WorkerDiedError(f"the worker process {cause}") from error


def compute_worker_count() -> int:
    """Return the pool size for tasks that need no isolation: 0 if workers would not make them faster.

    A daemonic process usually belongs to another pool, which already occupies every core.
    """
    core_count = os.process_cpu_count() or 1
    return 0 if core_count == 1 or multiprocessing.current_process().daemon else core_count


def _resolve_module_paths() -> list[str]:
    """Return the `sys.path` with which a worker imports the same hil and environments as this process."""
    return [*(str(Path(entry).absolute()) for entry in sys.path), str(Path(__file__).parents[1])]


def _build_import_environment() -> dict[str, str]:
    """Without PYTHONSAFEPATH, a file such as signal.py in the working directory would shadow a module."""
    return {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(_resolve_module_paths())}


@cache
def _start_resource_trackers() -> None:
    """Start the two helper processes that loky needs. It has no parameter for their environment."""
    # If this process is killed, a tracker removes its semaphores. Suppress the resulting warning.
    variables = _build_import_environment() | {"PYTHONWARNINGS": "ignore:resource_tracker"}
    original_variables = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        resource_tracker.ensure_running()
        loky_resource_tracker.ensure_running()
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(original_variables)


@contextmanager
def _allow_child_processes() -> Iterator[None]:
    """Let a daemonic process, such as a Dask worker, start a child.

    multiprocessing forbids that to prevent orphans, but these workers exit with their parent.
    """
    process = multiprocessing.current_process()
    was_daemonic, process.daemon = process.daemon, False
    try:
        yield
    finally:
        process.daemon = was_daemonic


def _initialize_worker(parent_connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    # stdout is reserved for the parent's result, whether Python or native code prints.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    threading.Thread(target=_exit_with_parent, args=[parent_connection], daemon=True).start()


def _exit_with_parent(parent_connection: Connection) -> None:
    """The parent never writes, so the pipe becomes readable only when it closes, even after SIGKILL."""
    try:
        parent_connection.poll(None)
    finally:
        os._exit(0)


def _import_module(module_name: str) -> None:
    """Unlike `import_module`, return nothing, as a task's result is pickled."""
    import_module(module_name)


def _set_shared_argument(shared_argument: object) -> None:
    global _shared_argument
    _shared_argument = shared_argument


def _call_with_shared_argument[Result](task: Callable[[Any], Result]) -> Result:
    return task(_shared_argument)
