from typing import get_args

import numpy as np
import onnxruntime
import pytest
import torch

from hil import api
from hil.config import load_config
from hil.config.training import Algorithm
from hil.storage.training_directory import read_history
from hil.train.gym_environment import GymEnvironment
from hil.train.trainer import Trainer

ALGORITHMS = get_args(get_args(Algorithm)[0])
SMALL_MODEL_OVERRIDES = {
    "train.hidden": [16],
    "train.evolved_hidden": [4],
    "train.critic_hidden": [32, 32],
    "train.batch": 32,
    "train.ppo.round_steps": 60,
    "train.ppo.batch": 30,
    "train.ppo.epochs": 3,
    "train.validation_cases": 2,
}
BANDIT_OVERRIDES = SMALL_MODEL_OVERRIDES | {
    "train.gamma": 0.0,
    "train.warmup_steps": 100,
    "train.td3.smoothing": 0,
    "train.updates": 5,
}


class SimulatedCrashError(Exception):
    pass


def build_budget_overrides(iteration_count):
    return {f"train.{key}": iteration_count for key in ("generations", "episodes", "ppo.rounds")}


def read_history_without_timing(training_directory):
    return {name: column for name, column in read_history(training_directory).items() if name != "seconds"}


def create_trainer(environment_id, algorithm, overrides):
    settings = load_config("gym", BANDIT_OVERRIDES | {"train.algo": algorithm} | overrides).train
    return Trainer(settings, GymEnvironment(environment_id, settings))


def train_in_memory(environment_id, algorithm, iteration_count, overrides):
    """Return the learner and the last history row."""
    trainer = create_trainer(environment_id, algorithm, {"train.validate_every": 10**6} | overrides)
    for _ in range(iteration_count):
        trainer.run_iteration()
    return trainer.loop.learner, trainer.history[-1]


def sample_replay_actions(learner):
    return learner.split_transitions(
        learner.replay_buffer.sample_transitions(1000, learner.generator)
    ).actions


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_algorithm_finds_optimal_action_within_asymmetric_bounds(algorithm, tmp_path):
    overrides = BANDIT_OVERRIDES | build_budget_overrides(40 if algorithm.startswith("es-") else 120)
    api.train(None, overrides, env="TargetAction-v0", algo=algorithm, out=tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "best.onnx")
    (actions,) = session.run(["action"], {"observation": np.float32([[0.5]])})
    assert actions[0] == pytest.approx([9, -25], abs=0.7)


@pytest.mark.parametrize(
    ("algorithm", "config_name", "environment_id"),
    [
        *((algorithm, "default", None) for algorithm in ALGORITHMS),
        ("es-td3", "paper", None),
        ("sac", "gym", "Pendulum-v1"),
    ],
)
def test_resume_after_crash_reproduces_uninterrupted_run(algorithm, config_name, environment_id, tmp_path):
    def raise_in_fourth_iteration(row):
        if row["iteration"] == 4:
            raise SimulatedCrashError

    overrides = {
        **SMALL_MODEL_OVERRIDES,
        **build_budget_overrides(6),
        "train.episode_seconds": 2.1,
        "train.cases": 2,
        "train.replay": 70,
        "train.warmup_steps": 30,
        "train.updates_per_step": 0.15,
        "train.validate_every": 2,
        "train.checkpoint_seconds": 0,
    }
    arguments = {"config": config_name, "overrides": overrides, "algo": algorithm, "env": environment_id}
    reference_directory, resumed_directory = tmp_path / "reference", tmp_path / "resumed"
    api.train(**arguments, out=reference_directory)
    with pytest.raises(SimulatedCrashError):
        api.train(**arguments, out=resumed_directory, progress=raise_in_fourth_iteration)
    resumed_rows = []
    api.train(out=resumed_directory, resume=True, progress=resumed_rows.append)

    assert [row["iteration"] for row in resumed_rows] == [4, 5, 6]
    np.testing.assert_equal(
        read_history_without_timing(resumed_directory), read_history_without_timing(reference_directory)
    )
    assert (resumed_directory / "best.onnx").read_bytes() == (reference_directory / "best.onnx").read_bytes()
    with (
        np.load(reference_directory / "checkpoint.npz") as expected_arrays,
        np.load(resumed_directory / "checkpoint.npz") as actual_arrays,
    ):
        for key in set(expected_arrays) - {"seconds", "history"}:
            np.testing.assert_array_equal(actual_arrays[key], expected_arrays[key], err_msg=key)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trained_policy_completes_mock_run(algorithm, tmp_path):
    overrides = {
        **SMALL_MODEL_OVERRIDES,
        **build_budget_overrides(2),
        "train.warmup_steps": 0,
        "train.updates_per_step": 0.02,
        "train.returned": "averaged",
        "train.cases": 2,
    }
    api.train("default", overrides, algo=algorithm, out=tmp_path / "training")
    policy_path = tmp_path / "training" / "best.onnx"
    run_record = api.run(policy_path, "mock", duration=3, fast=True, skip_check=True, out=tmp_path / "run")
    assert (run_record["outcome"], run_record["ticks"]) == ("completed", 30)


@pytest.mark.parametrize("algorithm", ["td3", "sac", "ppo"])
@pytest.mark.parametrize(
    ("environment_id", "expected_value"), [("ConstantReward-v0", 10), ("Terminal-v0", 1)]
)
def test_value_bootstraps_at_truncation_but_not_at_termination(algorithm, environment_id, expected_value):
    overrides = {
        "train.gamma": 0.9,
        "train.tau": 0.5,
        "train.reward_scale": 1,
        "train.critic_learning_rate": 0.01,
        "train.warmup_steps": 0,
        "train.updates_per_step": 2 if expected_value == 10 else 4,
        "train.sac.temperature": 1e-6,
        "train.ppo.round_steps": 10,
        "train.record_bias": True,
    }
    learner, last_row = train_in_memory(environment_id, algorithm, 50, overrides)
    assert learner.predict_values(torch.zeros(1, 1, 1)).item() == pytest.approx(expected_value, rel=0.05)
    assert last_row["critic_bias"] == pytest.approx(0, abs=0.1)


def test_critic_bias_is_estimate_minus_discounted_return():
    learner, _ = train_in_memory("Terminal-v0", "td3", 1, {"train.gamma": 0.9, "train.reward_scale": 0.5})
    learner.critics.parameters.zero_()
    *_, output_bias, _ = learner.critics.layout.split_parameters(learner.critics.parameters)
    output_bias[:, 0, 0] = torch.tensor([4.0, 2.0])
    trajectory = np.float32([[0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 0, 0]])
    assert learner.compute_critic_bias(trajectory) == pytest.approx(2 / 0.5 - 1.9)


def test_warmup_actions_cover_full_action_range():
    learner, _ = train_in_memory("TargetAction-v0", "sac", 20, {})
    actions = sample_replay_actions(learner)
    assert learner.update_count == 0
    assert actions.amin(0).max() < -0.9 and actions.amax(0).min() > 0.9


@pytest.mark.parametrize(("noise_type", "autocorrelation"), [("gaussian", 0.0), ("ou", 0.85)])
def test_exploration_noise_has_configured_std_and_autocorrelation(noise_type, autocorrelation):
    overrides = {"train.td3.noise": noise_type, "train.td3.noise_scale": 0.2}
    learner, _ = train_in_memory("TargetAction-v0", "td3", 1, overrides)
    noise = learner.sample_action_noise(np.random.default_rng(0), 4000, 20)[..., 0]
    assert noise.std(0) == pytest.approx(0.2, rel=0.05)
    assert np.corrcoef(noise[:, 9], noise[:, 10])[0, 1] == pytest.approx(autocorrelation, abs=0.04)


@pytest.mark.parametrize("algorithm", ["es-td3", "es-sac"])
def test_noisy_candidates_setting_enables_action_noise(algorithm):
    for is_noisy in (False, True):
        overrides = {"train.noisy_candidates": is_noisy, "train.population": 4}
        learner, _ = train_in_memory("TargetAction-v0", algorithm, 1, overrides)
        assert len(sample_replay_actions(learner).unique(dim=0)) == (4 * 5 if is_noisy else 4)


def test_gradient_actor_is_recombined_only_if_elite():
    trainer = create_trainer("TargetAction-v0", "es-td3", {"train.sigma": 1e-3, "train.elite": 0.1})
    loop, gradient_weights = trainer.loop, set()
    for _ in range(40):
        gradient_weight = trainer.run_iteration()["gradient_weight"]
        assert loop.search.mean.equal(loop.learner.copy_actor_weights()) == (gradient_weight == 1)
        gradient_weights.add(gradient_weight)
    assert gradient_weights == {0, 1}
