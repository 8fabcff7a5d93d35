"""Commands as real processes whose disk or output streams fail."""

import json
import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.harness.child_processes import TIMEOUT, start_python, wait_until
from tests.harness.files import read_csv

NOTICE = "the drive is still ON"
HOLDING_RIG_ARGUMENTS = ("--port", "mock", "--set", "plant.load=-1")
RUN_ARGUMENTS = ("run", "--policy", "pid", "--skip-check", "--out", "run", *HOLDING_RIG_ARGUMENTS)
CALIBRATE_ARGUMENTS = ("calibrate", "--fast", "--mass-min", 0.8, "--mass-max", 1.25, *HOLDING_RIG_ARGUMENTS)

pytestmark = pytest.mark.usefixtures("hil")  # for its empty working directory


def run_hil(*arguments, prepare_process):
    """Return the exit code, stdout and stderr. `prepare_process` runs in the child before `hil` starts."""
    with start_python(
        "-m", "hil", *arguments, preexec_fn=prepare_process, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert "Traceback" not in stdout + stderr
    return process.returncode, stdout, stderr


def replace_with_broken_pipe(*descriptors):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    for descriptor in descriptors:
        os.dup2(write_descriptor, descriptor)


def read_record():
    (path,) = Path().rglob("run.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("arguments", "byte_count"),
    [((*RUN_ARGUMENTS, "--fast"), 9000), ((*RUN_ARGUMENTS, "--fast"), 60_000), (CALIBRATE_ARGUMENTS, 60_000)],
)
def test_file_size_limit_parks_rig(arguments, byte_count):
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (byte_count, byte_count))
    exit_code, _, stderr = run_hil(*arguments, prepare_process=set_limit)
    record = read_record()
    assert (exit_code, record["exit_code"], record["outcome"]) == (3, 3, "failed")
    assert "File too large" in stderr
    assert NOTICE in stderr


def test_full_disk_leaves_completed_record():
    """The disk is a tmpfs in a private mount namespace."""
    Path("run").mkdir()
    mount_command = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k tmpfs run && "$@"', "sh"]
    try:
        subprocess.run([*mount_command, "true"], check=True, capture_output=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("this system does not allow mount namespaces")
    script = '"$@" >&2; exit_code=$?; cat run/run.json; exit $exit_code'
    hil_command = [sys.executable, "-m", "hil", *RUN_ARGUMENTS, "--fast"]
    process = subprocess.run(
        [*mount_command, "sh", "-c", script, "sh", *hil_command], capture_output=True, text=True
    )
    record = json.loads(process.stdout)
    assert (process.returncode, record["exit_code"], record["outcome"]) == (3, 3, "failed")
    assert "No space left" in record["cause"]
    assert record["metrics"]["iae"] > 0
    assert NOTICE in process.stderr


@pytest.mark.parametrize("break_stream", [os.close, replace_with_broken_pipe])
@pytest.mark.parametrize("descriptor", [1, 2])
def test_run_reports_on_the_remaining_stream(break_stream, descriptor):
    arguments = (*RUN_ARGUMENTS, "--fast", "--duration", 1)
    exit_code, stdout, stderr = run_hil(*arguments, prepare_process=partial(break_stream, descriptor))
    record = read_record()
    assert (exit_code, record["exit_code"], record["outcome"]) == (3, 3, "completed")
    assert NOTICE in stdout + stderr
    assert "Completed after 10 ticks" in stdout + stderr


def test_json_result_holds_the_notice_without_stderr():
    arguments = (*RUN_ARGUMENTS, "--fast", "--duration", 1, "--json")
    exit_code, stdout, _ = run_hil(*arguments, prepare_process=partial(replace_with_broken_pipe, 2))
    assert exit_code == 3
    assert any(NOTICE in line for line in json.loads(stdout)["stderr"])


@pytest.mark.parametrize("command", ["home", "reset"])
def test_command_without_any_stream_exits_with_3(command):
    break_streams = partial(replace_with_broken_pipe, 1, 2)
    assert run_hil(command, "--port", "mock", prepare_process=break_streams)[0] == 3


def test_calibrate_without_stderr_drives_nothing():
    exit_code, stdout, _ = run_hil(*CALIBRATE_ARGUMENTS, prepare_process=partial(replace_with_broken_pipe, 2))
    assert (exit_code, stdout, Path("runs").exists()) == (2, "error: stderr: Broken pipe\n", False)


def test_stderr_that_breaks_during_real_time_lift_parks_rig():
    arguments = ("run", "--policy", "pid", "--skip-check", "--port", "mock", "--start", 0.3, "--out", "run")
    with start_python("-m", "hil", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: "PROBING" in process.stderr.readline())
        process.stderr.close()
        assert process.wait(TIMEOUT) == 3
        assert "stderr cannot be written: Broken pipe" in process.stdout.read()
    assert read_record()["outcome"] == "failed"
    assert read_csv("run/transit.csv")["state"][-1] == "IDLE"
