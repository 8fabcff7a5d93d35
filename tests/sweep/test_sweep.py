import json
import os
import signal
from pathlib import Path
from subprocess import PIPE

import pandas as pd
import psutil
import pytest

from hil import api
from hil.config import load_config
from hil.config.migrations import SWEEP_FORMAT
from hil.errors import BadInput, Interrupted
from hil.sweep.trial import TRIAL_FILES, read_trial_record
from hil.sweep.worker import train_trial
from tests.harness.child_processes import TIMEOUT, has_exited, start_python, wait_until
from tests.harness.sweeps import FAULTY_ENVIRONMENT_ID, SHORT_TRAINING, read_returns, write_sweep_file


def read_statuses(report_directory):
    return pd.read_csv(Path(report_directory, "trials.csv"))["status"].tolist()


def test_sweep_continues_after_failed_trial_and_reuses_finished_trials(hil):
    oversized_case = {"name": "$huge^$", "train.replay": 10**9}
    write_sweep_file("a.yaml", seeds=2, cases=[oversized_case, {"train.population": 8}])
    first_result = hil("sweep", "a.yaml", "--jobs", 1, "--json")
    failed_cell, finished_cell = first_result.json["cells"]
    assert (first_result.exit_code, failed_cell["failed"], finished_cell["seeds"]) == (1, 2, 2)
    assert "train.replay" in failed_cell["trials"][0]["error"]

    summary = api.train("paper-fast", SHORT_TRAINING | {"train.population": 8}, seed=1, out="standalone")
    trial = finished_cell["trials"][1]
    assert read_returns(trial["folder"]) == read_returns("standalone")
    assert (trial["reached_at"], trial["final_average"]) == (summary["reached_at"], summary["final_average"])
    assert trial["return"] == api.evaluate("standalone/best.onnx")["metrics"]["return"]
    assert read_statuses("runs/sweeps/a") == ["failed", "failed", "done", "done"]
    assert Path("runs/sweeps/a/curves.png").read_bytes().startswith(b"\x89PNG")

    second_result = hil(
        "sweep", write_sweep_file("b.yaml", seeds=2, grid={"train.population": [8]}), "--json"
    )
    assert second_result.exit_code == 0
    assert "0 of 2 trials to train" in second_result.stderr
    assert second_result.json["cells"][0]["trials"] == finished_cell["trials"]


def test_unfinished_trial_resumes_from_checkpoint(tmp_path):
    config = load_config("paper-fast", SHORT_TRAINING)
    api.train(config, {"train.generations": 5}, out=tmp_path / "resumed")
    partial_history = pd.read_csv(tmp_path / "resumed/history.csv")
    for directory_name in ("resumed", "uninterrupted"):
        train_trial(config, None, tmp_path / directory_name)
    assert read_returns(tmp_path / "resumed") == read_returns(tmp_path / "uninterrupted")
    assert pd.read_csv(tmp_path / "resumed/history.csv")[:5].equals(partial_history)


def test_environment_crash_fails_one_trial_and_its_output_avoids_stdout(tmp_path):
    (tmp_path / "faults.txt").write_text("kill\nexit\n")
    settings = {"train.episodes": 2}
    write_sweep_file(tmp_path / "a.yaml", config="gym", env=FAULTY_ENVIRONMENT_ID, seeds=3, set=settings)
    arguments = ["-m", "hil", "sweep", "a.yaml", "--jobs", 1, "--json"]
    with start_python(*arguments, cwd=tmp_path, stdout=PIPE, stderr=PIPE) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 1
    trials = json.loads(stdout)["cells"][0]["trials"]
    assert [trial["status"] for trial in trials] == ["failed", "failed", "done"]
    assert trials[0]["error"] == "the worker process was killed by signal 9"
    assert "SystemExit: 3 (sweeps.py, line" in trials[1]["error"]
    assert stderr.count("output from Python") == stderr.count("output from native code") == 3
    assert "Warning" not in stderr


def test_ctrl_c_stops_workers_and_keeps_table_and_checkpoint(tmp_path):
    settings = SHORT_TRAINING | {"train.generations": 100_000, "train.checkpoint_seconds": 0}
    write_sweep_file(tmp_path / "a.yaml", seeds=2, set=settings)
    arguments = ["-m", "hil", "sweep", "a.yaml", "--jobs", 1, "--out", "."]
    with start_python(*arguments, cwd=tmp_path, stdout=PIPE, stderr=PIPE) as process:
        checkpoint_path = wait_until(lambda: next(tmp_path.glob("trials/*/checkpoint.npz"), None))
        descendants = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        wait_until(lambda: all(has_exited(descendant.pid) for descendant in descendants), timeout=30)
    assert (process.returncode, stdout) == (130, "")
    assert stderr.splitlines() == [
        "a: 2 of 2 trials to train",
        "error: the partial results are in a; the same command resumes the sweep",
    ]
    assert read_statuses(tmp_path / "a") == ["pending", "pending"]
    assert checkpoint_path.exists()


def test_interrupt_in_progress_callback_kills_worker_and_writes_table(tmp_path, mocker):
    def fail_first_trial_then_block(trial, trial_directory, working_directory):
        return wait_until(lambda: trial.seed == 0) and str(os.getpid())

    mocker.patch("hil.sweep.local.execute_trial", fail_first_trial_then_block)
    progress = mocker.Mock(side_effect=[None, KeyboardInterrupt])
    with pytest.raises(Interrupted, match="resumes"):
        api.sweep(write_sweep_file(tmp_path / "a.yaml", seeds=3), out=tmp_path, jobs=1, progress=progress)
    worker_pid = int(progress.call_args.args[0].split()[-1])
    assert has_exited(worker_pid)
    assert read_statuses(tmp_path / "a") == ["failed", "pending", "pending"]


def test_sweep_client_does_not_import_training_packages():
    """The machine that submits to a cluster may lack the `train` extra."""
    script = "import sys, hil.api.sweeping, hil.sweep.cluster; print(*sys.modules)"
    with start_python("-c", script, stdout=PIPE) as process:
        module_names = set(process.communicate(timeout=TIMEOUT)[0].split())
    assert module_names & {"hil.sweep.worker", "torch", "numba", "gymnasium"} == {"hil.sweep.worker"}


def test_trial_record_is_migrated_and_truncated_record_is_ignored(tmp_path, monkeypatch):
    for file_name in TRIAL_FILES:
        (tmp_path / file_name).write_text('{"format": 1, "fig')
    assert read_trial_record(tmp_path) is None
    (tmp_path / "trial.json").write_text('{"format": 2}')
    with pytest.raises(BadInput, match="upgrade hil"):
        read_trial_record(tmp_path)
    (tmp_path / "trial.json").write_text('{"format": 1}')
    monkeypatch.setattr(SWEEP_FORMAT, "migrations", (lambda document: document | {"env": None},))
    assert read_trial_record(tmp_path) == {"format": 2, "env": None}


def test_sweep_rejects_report_directory_with_unrelated_files(hil):
    Path("a").mkdir()
    Path("a/table.csv").write_text("user data")
    assert hil("sweep", write_sweep_file("a.yaml"), "--out", ".").exit_code == 2
    assert Path("a/table.csv").read_text() == "user data"
