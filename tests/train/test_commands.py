import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hil import api
from hil.controllers.registry import load_controller
from hil.errors import BadInput, CheckFailed, Interrupted
from hil.storage.training_directory import read_history
from hil.train import export

SHORT_RUN_ARGUMENTS = ("--config", "paper-fast", "--set", "train.generations=4")


def test_paper_fast_writes_self_contained_policy_that_meets_threshold(hil):
    command_result = hil("train", "--config", "paper-fast", "--seed", 7, "--out", "a b", "--json")
    assert "hil run --policy 'a b/best.onnx' --port mock" in command_result.stderr
    summary = command_result.json
    assert summary == json.loads(Path("a b/summary.json").read_text()) | {"folder": "a b"}
    assert 10 <= summary["reached_at"] < summary["iterations"]

    shutil.move("a b/best.onnx", "standalone.onnx")
    shutil.rmtree("a b")
    episode_return = hil("eval", "--policy", "standalone.onnx", "--json").json["metrics"]["return"]
    assert episode_return >= 128_500 and episode_return == pytest.approx(summary["policy_return"], abs=1)
    manifest = load_controller("standalone.onnx").manifest
    assert manifest.command == "hil train --config paper-fast --algo es-td3 --seed 7"


def test_builtin_paper_policy_meets_documented_metrics(hil):
    simulation_metrics = hil("eval", "--policy", "paper", "--json").json["metrics"]
    assert 129_000 <= simulation_metrics["return"] <= 129_125
    assert simulation_metrics["iae"] <= 0.149
    assert simulation_metrics["undershoot"] <= 0.05
    assert simulation_metrics["settling_time"] <= 1.0
    mock_metrics = hil("run", "--policy", "paper", "--port", "mock", "--fast", "--json").json["metrics"]
    assert mock_metrics["steady_error"] < 0.002
    assert simulation_metrics["filtered_ticks"] == mock_metrics["filtered_ticks"] == 0


def test_training_stops_when_full_window_average_meets_threshold(hil):
    summary = hil("train", "--config", "paper-fast", "--set", "train.stop_at_threshold=true", "--json").json
    history = read_history(Path(summary["folder"]))
    averages = np.convolve(history["return"], np.full(10, 0.1), "valid")
    assert history["average"][9:] == pytest.approx(averages)
    assert summary["reached_at"] == len(history["iteration"])
    assert (averages[:-1] < 126_500).all() and averages[-1] >= 126_500
    assert summary["policy_return"] == pytest.approx(history["return"].max())
    assert (np.diff([history["steps"], history["seconds"]]) > 0).all()


def test_averaged_policy_is_final_search_mean(hil):
    summary = hil("train", *SHORT_RUN_ARGUMENTS, "--set", "train.returned=averaged", "--json").json
    history = read_history(Path(summary["folder"]))
    assert summary["policy_return"] == pytest.approx(history["centre_return"][-1])
    assert summary["reached_at"] is None


def test_cli_lowers_process_priority_and_api_does_not(hil, os_nice_mock):
    api.train("paper-fast", ["train.generations=1"])
    assert not os_nice_mock.called
    hil("train", *SHORT_RUN_ARGUMENTS)
    os_nice_mock.assert_called_with(10)


def test_initial_controller_is_exported_if_training_scores_lower(hil):
    large_sigma_override = "train={generations: 1, sigma: 5, population: 4, cases: 1, validation_cases: 8}"
    command_result = hil("train", "--set", large_sigma_override, "--out", "run", "--json")
    assert "did not improve" in command_result.stderr and command_result.json["policy_from"] == 0
    assert command_result.json["validation"] > read_history(Path("run"))["validation"][0]
    metrics = hil("eval", "--policy", "run/best.onnx", "--duration", 30, "--json").json["metrics"]
    assert metrics["steady_error"] < 0.002


def test_seed_determines_policy(hil):
    returns = [
        hil("train", *SHORT_RUN_ARGUMENTS, "--seed", seed, "--json").json["policy_return"]
        for seed in (1, 1, 2)
    ]
    assert returns[0] == returns[1] != returns[2]


def test_run_hint_is_omitted_for_crashing_policy(hil):
    command_result = hil(
        "train", *SHORT_RUN_ARGUMENTS, "--set", "train.sigma=1e-6", "--set", "train.updates=0"
    )
    assert "does not finish the task" in command_result.stdout and "hil run" not in command_result.stdout


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_checkpoint_that_resumes_to_identical_policy(signal_number, hil):
    def raise_signal_in_second_iteration(row):
        if row["iteration"] == 2:
            signal.raise_signal(signal_number)

    previous_handler = signal.getsignal(signal_number)
    with pytest.raises(Interrupted, match="hil train --resume --out resumed"):
        api.train(
            "paper-fast", ["train.generations=4"], out="resumed", progress=raise_signal_in_second_iteration
        )
    assert signal.getsignal(signal_number) == previous_handler
    assert hil("export", "resumed", "--out", "intermediate.onnx").exit_code == 0
    assert Path("intermediate.onnx").read_bytes() == Path("resumed/best.onnx").read_bytes()

    assert hil("train", "--resume", "--out", "resumed").stderr.startswith("3/4")
    hil("train", *SHORT_RUN_ARGUMENTS, "--out", "uninterrupted")
    assert Path("resumed/best.onnx").read_bytes() == Path("uninterrupted/best.onnx").read_bytes()


def test_resume_extends_budget_and_rejects_changed_hyperparameter(hil):
    hil("train", *SHORT_RUN_ARGUMENTS, "--out", "run")
    command_result = hil("train", "--resume", "--out", "run", "--set", "train.sigma=0.5")
    assert command_result.exit_code == 2 and "train.sigma was" in command_result.stderr
    summary = hil("train", "--resume", "--out", "run", "--set", "train.generations=7", "--json").json
    assert summary["iterations"] == len(read_history(Path("run"))["iteration"]) == 7
    assert summary["command"].endswith("--seed 0 --set train.generations=7")


def test_training_directory_is_locked_during_run(tmp_path):
    def assert_resume_is_rejected(_):
        with pytest.raises(BadInput, match="another hil train"):
            api.train(out=tmp_path, resume=True)

    summary = api.train(
        "paper-fast", ["train.generations=1"], out=tmp_path, progress=assert_resume_is_rejected
    )
    assert summary["iterations"] == 1


def test_train_and_export_reject_existing_output(hil):
    hil("train", *SHORT_RUN_ARGUMENTS, "--out", "run")
    Path("existing.onnx").write_text("original")
    checkpoint_bytes = Path("run/checkpoint.npz").read_bytes()
    assert hil("train", *SHORT_RUN_ARGUMENTS, "--out", "run").exit_code == 2
    assert hil("export", "run", "--out", "existing.onnx").exit_code == 2
    assert Path("run/checkpoint.npz").read_bytes() == checkpoint_bytes
    assert Path("existing.onnx").read_text() == "original"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--algo", "dqn"], "es-td3"),
        (["--seed", "-1"], "train.seed"),
        (["--resume"], "needs --out"),
        (["--resume", "--out", "absent"], "no checkpoint.npz"),
        (["--set", "train.populaton=9"], "train.population"),
        (["--set", "train.skip=false"], "starting_law requires"),
        (["--set", "task.reference=9"], "outside"),
        (["--set", "task.duration=2000000"], "task.duration"),
        (["--set", "train.replay=1000000000"], "lower train.replay"),
        (["--set", "train.evolved_hidden=[400,300]"], "use diagonal"),
        (["--config", "paper", "--set", "train.population=60000"], "lower train.population"),
        (["--env", "Absent-v0"], "cannot make the environment"),
        (["--env", "Pendulum-v1", "--config", "default"], "extends: gym"),
        (["--env", "CartPole-v1"], "bounded Box actions"),
    ],
)
def test_bad_input_is_rejected_before_directory_is_created(arguments, expected_message, hil):
    command_result = hil("train", *arguments)
    assert command_result.exit_code == 2 and expected_message in command_result.stderr
    assert not list(Path().iterdir())


def test_invalid_arguments_are_rejected_before_torch_is_imported(tmp_path):
    script = """
import sys
import pytest
from hil import api
from hil.errors import BadInput

for arguments in ({"algo": "dqn"}, {"resume": True}, {"resume": True, "out": sys.argv[1]}):
    with pytest.raises(BadInput):
        api.train(**arguments)
assert not {"torch", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_nan_reward_from_environment_is_rejected(hil):
    command_result = hil("train", "--env", "NanReward-v0")
    assert command_result.exit_code == 2 and "not finite" in command_result.stderr


def test_gymnasium_policy_is_rejected_for_rig(hil):
    hil("train", "--env", "TargetAction-v0", "--set", "train.episodes=1", "--out", "run")
    command_result = hil("eval", "--policy", "run/best.onnx")
    assert command_result.exit_code == 2 and "TargetAction-v0" in command_result.stderr


def test_export_that_differs_from_torch_actor_is_rejected(tmp_path, mocker):
    build_model = export._build_model

    def build_perturbed_model(architecture, normalization, actor_weights, output_name):
        return build_model(architecture, normalization, actor_weights * 1.1, output_name)

    mocker.patch.object(export, "_build_model", build_perturbed_model)
    with pytest.raises(CheckFailed, match="differs"):
        api.train("paper-fast", ["train.generations=2"], out=tmp_path)
    assert not (tmp_path / "best.onnx").exists()
