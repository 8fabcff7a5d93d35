"""`hil run` and `hil mock` as separate processes in real time, connected by a pseudo-terminal."""

import json
import os
import select
import signal
import subprocess
import sys
import termios
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from hil.control.step import LATE
from tests.harness import child_processes
from tests.harness.files import read_csv, read_log

HIL_COMMAND = (sys.executable, "-m", "hil")
TASK_ARGUMENTS = ("--policy", "best", "--start", "0.5", "--reference", "0.8")

wait_until = partial(child_processes.wait_until, timeout=60)


def count_log_rows(run_directory):
    log_path = Path(run_directory, "log.csv")
    return log_path.read_text().count("\n") - 1 if log_path.exists() else 0


@pytest.fixture
def spawn_hil(tmp_path, monkeypatch):
    """Start `hil mock` on the port ./rig, and yield a function that starts further `hil` processes."""
    monkeypatch.chdir(tmp_path)
    processes = []

    def start_process(*arguments, **popen_options):
        processes.append(subprocess.Popen([*HIL_COMMAND, *arguments], **popen_options))
        return processes[-1]

    start_process("mock", "--link", "rig", "--truth", "truth.csv")
    wait_until(Path("rig").exists)
    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def test_real_time_run_over_serial_port_matches_virtual_time(spawn_hil, hil):
    host = spawn_hil("run", *TASK_ARGUMENTS, "--port", "rig", "--duration", "5", "--out", "real")
    wait_until(lambda: count_log_rows("real") > 0)
    second_result = hil("run", *TASK_ARGUMENTS, "--port", "rig")
    assert (second_result.exit_code, host.wait(60)) == (4, 0)

    hil("run", *TASK_ARGUMENTS, "--port", "mock", "--fast", "--duration", "5", "--out", "virtual")
    real_time_log, virtual_time_log = read_log("real"), read_log("virtual")
    # Compare only the rows before the first late tick, which a loaded machine can cause.
    row_count = np.count_nonzero(np.cumsum(real_time_log["flags"] & LATE) == 0)
    assert np.array_equal(real_time_log[["x", "u"]][:row_count], virtual_time_log[["x", "u"]][:row_count])
    assert real_time_log["x"][-1] == pytest.approx(0.8, abs=0.002)


def test_killed_host_leaves_parked_rig_complete_log_and_latched_fault(spawn_hil, hil):
    host = spawn_hil("run", "--policy", "best", "--port", "rig", "--out", "killed")
    wait_until(lambda: count_log_rows("killed") >= 3)
    host.kill()

    host.wait()
    result = hil("run", *TASK_ARGUMENTS, "--port", "rig")
    assert result.exit_code == 3
    assert "EXPIRED" in result.stderr
    ground_truth, log = read_csv("truth.csv"), read_log("killed")
    assert -0.01 <= ground_truth["x"].min() < ground_truth["x"].max() <= 3
    assert abs(ground_truth["v"][-1]) < 0.001
    assert json.loads(Path("killed/run.json").read_text())["outcome"] == "unfinished"
    # The last accepted force was applied until it expired. Only that force may be missing from the log.
    sustained_forces = [
        force
        for force, sample_count in zip(*np.unique(ground_truth["force"], return_counts=True), strict=True)
        if force and sample_count >= 9
    ]
    assert (
        sum(np.abs(log["u"] - force).min() > 1e-5 for force in sustained_forces) <= 1 < len(sustained_forces)
    )

    assert hil("reset", "--port", "rig", "--json").json["cleared"] == "EXPIRED"
    second_host = spawn_hil("run", *TASK_ARGUMENTS, "--port", "rig", "--out", "second")
    wait_until(lambda: count_log_rows("second") > 0)
    second_host.send_signal(signal.SIGINT)
    assert second_host.wait(60) == 130
    assert hil("reset", "--port", "rig", "--json").json["cleared"] is None


def test_live_view_handles_keys_and_paused_terminal_does_not_block_loop(spawn_hil):
    master_fd, slave_fd = os.openpty()
    os.set_blocking(master_fd, False)
    host = spawn_hil(
        *("run", *TASK_ARGUMENTS, "--port", "rig", "--out", "run"),
        preexec_fn=lambda: os.login_tty(slave_fd),
        pass_fds=[slave_fd],
        env=os.environ | {"TERM": "xterm"},
    )
    terminal_output = bytearray()

    def has_printed(text):
        if select.select([master_fd], [], [], 0)[0]:
            terminal_output.extend(os.read(master_fd, 1 << 16))
        return text.encode() in terminal_output

    wait_until(lambda: has_printed("reference 0.8000 m"))
    os.write(master_fd, b"\x1b[A")
    wait_until(lambda: has_printed("reference 0.8500 m"))
    termios.tcflow(slave_fd, termios.TCOOFF)
    row_count_at_pause = count_log_rows("run")
    wait_until(lambda: count_log_rows("run") > row_count_at_pause + 10)
    termios.tcflow(slave_fd, termios.TCOON)
    os.write(master_fd, b"q")
    wait_until(lambda: has_printed("Interrupted after"))
    assert host.wait(60) == 130
    assert termios.tcgetattr(slave_fd)[3] & termios.ECHO
    os.close(master_fd)
    os.close(slave_fd)
