"""The shipped policy and the hyperparameters that produce it."""

import numpy as np
import pytest

from hil import api
from hil.config import load_config
from hil.controllers.registry import load_controller
from tests.harness.files import read_log

STEP_REFERENCE = "steps:1.5@0,2.5@20,0.5@40"


def read_settled_errors(run_directory, ticks_per_step, settled_tick_count):
    log = read_log(run_directory)
    return (log["r"] - log["x"]).reshape(-1, ticks_per_step)[:, -settled_tick_count:]


def compute_oscillation_amplitude(errors):
    """Return the smaller of each row's largest increase and decrease, so that a single slip counts as 0."""
    drawups = errors - np.minimum.accumulate(errors, axis=1)
    drawdowns = np.maximum.accumulate(errors, axis=1) - errors
    return np.minimum(drawups.max(axis=1), drawdowns.max(axis=1))


def test_best_policy_was_trained_with_default_hyperparameters():
    policy_config = load_controller("best").resolve_config()
    default_config = load_config(None, {"train.seed": policy_config.train.seed})
    assert (policy_config.train, policy_config.ranges, policy_config.lqr) == (
        default_config.train,
        default_config.ranges,
        default_config.lqr,
    )
    assert policy_config.observation.features == default_config.observation.features


@pytest.mark.parametrize(
    "overrides",
    [
        {"mock.mass_factor": 0.6, "mock.stiffness_factor": 1.4, "plant.damping": 0.05},
        {"mock.mass_factor": 1.45, "mock.stiffness_factor": 0.6},
        {"mock.mass_factor": 1.4, "plant.coulomb": 0.3, "plant.lag": 0.03},
        {"mock.mass_factor": 0.65, "plant.dead_zone": 0.2, "plant.cubic": 0.1},
        {
            "plant.load": 1.3,
            "plant.load_time": 5,
            "sensor.position_noise": 4e-4,
            "sensor.velocity_noise": 7e-3,
        },
    ],
    ids=["light", "heavy", "friction", "nonlinear", "loaded"],
)
def test_best_policy_tracks_reference_outside_training_ranges(overrides, tmp_path):
    record = api.run(
        "best",
        "mock",
        overrides=overrides,
        reference=STEP_REFERENCE,
        duration=60,
        fast=True,
        out=tmp_path / "run",
    )
    assert record["outcome"] == "completed"
    errors = read_settled_errors(tmp_path / "run", 200, 100)
    if "sensor.position_noise" in overrides:
        errors = errors.reshape(-1, 4).mean(axis=1)  # the logged x includes sensor noise
    else:
        assert (
            compute_oscillation_amplitude(errors).max() < 0.00045
        )  # no limit cycle: at most ±2 encoder counts
    assert np.abs(errors).max() < 0.002


def test_default_hyperparameters_train_desk_config(hil):
    budget_options = (
        "--set",
        "train.generations=20",
        "--set",
        "train.cases=16",
        "--set",
        "train.validation_cases=50",
    )
    assert hil("train", "--config", "desk", *budget_options, "--out", "trained").exit_code == 0
    run_options = ("--port", "mock", "--fast", "--duration", 2, "--out", "run")
    assert hil("run", "--policy", "trained/best.onnx", *run_options).exit_code == 0
    assert np.abs(read_settled_errors("run", 200, 50)).max() < 1e-4
