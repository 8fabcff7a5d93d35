import os
import signal
import sys
import time
from functools import partial
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from hil.parallel import WorkerDiedError, WorkerPool, WorkerProcess, get_task_result
from tests.harness.child_processes import TIMEOUT, has_exited, start_python, wait_until

UNGUARDED_SCRIPT = """
from hil.parallel import WorkerPool
print("started", flush=True)
with WorkerPool(2) as pool:
    print(pool.map_tasks([lambda base: base + 1, lambda base: print("task output")], 10))
"""
# Prints one line, as soon as the worker is spawned or once it is busy.
SLEEPING_SCRIPT = """
import sys, time
from hil.parallel import WorkerPool
def sleep_in_worker(_):
    print("busy")
    time.sleep(600)
try:
    with WorkerPool(1) as pool:
        pool.preload_module("numpy")
        print("spawned", flush=True)
        pool.map_tasks([sleep_in_worker], None)
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture
def worker():
    process = WorkerProcess()
    yield process
    process.close()


def run_task(worker, task):
    return get_task_result(worker.submit_task(task))


def run_python(*arguments, working_directory):
    with start_python(*arguments, cwd=working_directory, stdout=PIPE, stderr=PIPE) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT)
    return process.returncode, stdout, stderr


# With -c, as in a notebook, `__main__` has no file.
@pytest.mark.parametrize("arguments", [["script.py"], ["-c", UNGUARDED_SCRIPT]], ids=["script", "notebook"])
def test_pool_needs_no_main_guard_and_exits_without_warnings(tmp_path, arguments):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    result = run_python("-W", "error", *arguments, working_directory=tmp_path)
    assert result == (0, "started\n[11, None]\n", "task output\n")


def test_worker_starts_when_standard_streams_have_no_file_descriptor(worker, capsys):
    """A notebook replaces the streams as `capsys` does."""
    assert run_task(worker, os.getppid) == os.getpid()


def test_working_directory_does_not_shadow_standard_modules(tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('shadowed')")
    result = run_python("-P", "-c", UNGUARDED_SCRIPT, working_directory=tmp_path)
    assert result == (0, "started\n[11, None]\n", "task output\n")


def test_worker_inherits_module_path_and_working_directory(worker, tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/first_module.py").write_text("VALUE = 1")
    (tmp_path / "second_module.py").write_text("VALUE = 2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", "library", *sys.path])
    assert run_task(worker, Path.cwd) == tmp_path
    run_task(worker, partial(os.chdir, "library"))
    assert run_task(worker, lambda: __import__("first_module").VALUE + __import__("second_module").VALUE) == 3


def test_worker_does_not_inherit_parent_memory(worker, monkeypatch):
    monkeypatch.setattr(sys, "parent_marker", True, raising=False)
    assert not run_task(worker, lambda: hasattr(sys, "parent_marker"))


def test_worker_limits_numeric_libraries_to_one_thread(worker, monkeypatch):
    variable_names = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")]
    for name in variable_names:
        monkeypatch.setenv(name, "8")
    original_environment = dict(os.environ)
    assert run_task(worker, lambda: [os.environ[name] for name in variable_names]) == ["1"] * 4
    assert os.environ == original_environment


def test_worker_is_reused_after_its_memory_grows(worker):
    def allocate_memory():
        sys.allocation = b"x" * 320_000_000
        time.sleep(1.1)  # loky checks the memory at most once per second

    pid = run_task(worker, os.getpid)
    run_task(worker, allocate_memory)
    assert run_task(worker, os.getpid) == pid


@pytest.mark.parametrize(
    ("crashing_task", "expected_message"),
    [
        (partial(os._exit, 7), "the worker process ended with exit code 7"),
        (partial(signal.raise_signal, signal.SIGKILL), "the worker process was killed by signal 9"),
    ],
)
def test_worker_crash_fails_only_its_own_task(tmp_path, crashing_task, expected_message):
    marker_path = tmp_path / "marker"
    # The first task is still running when the second dies, as only the third ends it.
    tasks = [partial(wait_until, marker_path.exists), crashing_task, marker_path.touch]
    with WorkerPool(2) as pool:
        futures = dict(pool.run_tasks(tasks))
    assert (get_task_result(futures[0]), get_task_result(futures[2])) == (True, None)
    with pytest.raises(WorkerDiedError, match=expected_message):
        get_task_result(futures[1])


def test_task_that_cannot_be_unpickled_reports_cause(worker):
    class UnloadableTask:
        def __reduce__(self):
            return __import__, ("missing_module",)

    with pytest.raises(WorkerDiedError, match="No module named 'missing_module'"):
        run_task(worker, UnloadableTask())


def test_worker_killed_while_idle_is_replaced(worker):
    pid = run_task(worker, os.getpid)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: worker._executor._flags.broken)  # loky detects the death with a delay
    assert run_task(worker, os.getpid) != pid


@pytest.mark.parametrize(("worker_count", "expected_pickle_count"), [(0, 0), (2, 2)])
def test_map_keeps_order_and_sends_argument_once_per_worker(worker_count, expected_pickle_count):
    class CountingInteger(int):
        pickle_count = 0

        def __reduce__(self):
            self.pickle_count += 1
            return int, (int(self),)

    exponent = CountingInteger(2)
    with WorkerPool(worker_count) as pool:
        results = pool.map_tasks([partial(pow, base) for base in range(9)], exponent)
    assert results == [base**2 for base in range(9)]
    assert exponent.pickle_count == expected_pickle_count


@pytest.mark.parametrize("is_busy", [False, True], ids=["starting", "busy"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signal_to_parent_stops_workers_without_output(signal_number, is_busy):
    with start_python("-c", SLEEPING_SCRIPT, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == "spawned\n"
        if is_busy:
            assert process.stderr.readline() == "busy\n"
        descendants = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole process group.
        send_signal = os.killpg if signal_number == signal.SIGINT else os.kill
        send_signal(process.pid, signal_number)
        assert process.communicate(timeout=30) == ("", "")
        assert process.returncode == (130 if signal_number == signal.SIGINT else -signal.SIGKILL)
        wait_until(lambda: all(has_exited(descendant.pid) for descendant in descendants), timeout=30)
