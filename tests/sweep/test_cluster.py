import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from hil import api
from tests.harness.child_processes import TIMEOUT, has_exited, start_python, wait_until
from tests.harness.sweeps import SHORT_TRAINING, read_returns, write_sweep_file

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
WORKER_OPTIONS = ["--nthreads", 1, "--local-directory", "."]


@pytest.fixture
def start_dask(tmp_path, monkeypatch):
    """Starts a scheduler or a worker on loopback, in its own directory."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as cleanup:

        def start_dask_process(directory_name, *arguments):
            Path(directory_name).mkdir()
            return cleanup.enter_context(
                start_python("-m", "dask", *arguments, *LOOPBACK_OPTIONS, cwd=directory_name)
            )

        yield start_dask_process


@pytest.fixture
def scheduler_address(start_dask, tmp_path):
    scheduler_file = tmp_path / "scheduler.json"
    start_dask("scheduler", "scheduler", "--port", 0, "--scheduler-file", scheduler_file)
    return json.loads(wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text()))["address"]


def test_daemonic_worker_finishes_sweep_after_another_is_killed(start_dask, scheduler_address):
    # With its default nanny a worker is a daemonic process, and would be restarted when killed.
    killed_worker = start_dask("killed", "worker", scheduler_address, *WORKER_OPTIONS, "--no-nanny")
    Path("r.csv").write_text("t,r\n0,1.2\n200,1.2\n")  # absent from the workers' directories
    settings = SHORT_TRAINING | {"task.reference": "r.csv"}
    sweep_path = write_sweep_file("a.yaml", seeds=4, set=settings)
    with ThreadPoolExecutor() as executor:
        sweep_future = executor.submit(api.sweep, sweep_path, cluster=scheduler_address)
        wait_until(lambda: list(Path("killed").rglob(".locks/*")))
        start_dask("daemonic", "worker", scheduler_address, *WORKER_OPTIONS)
        descendants = psutil.Process(killed_worker.pid).children(recursive=True)
        killed_worker.kill()
        result = sweep_future.result(timeout=TIMEOUT)
    assert all(has_exited(descendant.pid) for descendant in descendants)
    shutil.rmtree("daemonic")

    (cell,) = result["cells"]
    assert (result["failed"], cell["seeds"]) == (0, 4)
    api.train("paper-fast", settings, seed=0, out="standalone")
    assert read_returns(cell["trials"][0]["folder"]) == read_returns("standalone")


@pytest.mark.parametrize("address", ["foo://127.0.0.1:1", "127.0.0.1"])
def test_malformed_cluster_address_is_rejected(hil, address):
    result = hil("sweep", write_sweep_file("a.yaml"), "--cluster", address)
    assert result.exit_code == 2
    assert "tcp://HOST:8786" in result.stderr
