import json
import subprocess
import sys

import control
import numpy as np
import pytest
from pytest import approx

from hil.analysis.metrics import MAX_STEP_COUNT, REQUIRED_COLUMNS, compute_metrics
from hil.config import load_config

PAPER_CONFIG = load_config("paper")


def create_log(t, **column_values):
    return {
        name: np.broadcast_to(column_values.get(name, 0.0), t.shape).astype(float)
        for name in REQUIRED_COLUMNS
    } | {"t": t}


def compute_log_metrics(columns, config=PAPER_CONFIG, chunk_size=10**9):
    """Use the last row of `columns` as the final sample, and the other rows as the log."""
    row_count = len(columns["t"]) - 1
    chunks = [
        {name: values[offset : min(offset + chunk_size, row_count)] for name, values in columns.items()}
        for offset in range(0, row_count, chunk_size)
    ]
    return compute_metrics(chunks, {name: columns[name][-1] for name in "trxv"}, config)


@pytest.mark.parametrize("step_size", [-0.5, 0.8])
@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [
        ([1], [1, 0.4, 1]),
        ([4], [1, 2.8, 4]),
        ([1], [2, 1]),
        ([-1, 1], [1, 1, 1]),
        ([8, 18, 32], [1, 6, 14, 32]),
    ],
)
def test_step_metrics_agree_with_python_control(numerator, denominator, step_size):
    system, t = control.tf(numerator, denominator), np.arange(1301) / 10
    step_info = control.step_info(system, t)
    metrics = compute_log_metrics(
        create_log(t, r=2 + step_size, x=2 + step_size * control.step_response(system, t).outputs)
    )
    assert metrics["settling_time"] == approx(step_info["SettlingTime"])
    assert metrics["rise_time"] == approx(step_info["RiseTime"])
    assert metrics["overshoot_percent"] == approx(step_info["Overshoot"], abs=1e-9)
    assert metrics["undershoot"] == approx(abs(step_size) * step_info["Overshoot"] / 100, abs=1e-9)
    if step_info["Overshoot"] > 1e-6:
        assert metrics["steps"][0]["peak_time"] == approx(step_info["PeakTime"])


def test_metrics_match_closed_form_values():
    metrics = compute_log_metrics(
        create_log(np.arange(4) / 10, r=1.5, x=[2.0, 1.7, 1.5, 1.4], u=[-10, 2, 1, 99])
    )
    expected_metrics = {
        "return": (-4 - 10) + (99.9 - 0.4) + (-1 - 0.1),
        "iae": 0.035 + 0.01 + 0.005,
        "mae": 0.7 / 3,
        "rmse": (0.29 / 3) ** 0.5,
        "max_error": 0.5,
        "final_error": 0.1,
        "undershoot": 0.1,
        "effort": 10.5,
        "impulse": 1.3,
        "peak_force": 10,
        "rms_force": 35**0.5,
        "total_variation": 13,
        "saturated_share": 1 / 3,
        "work": 3 - 0.4 - 0.1,
        "absolute_work": 3.5,
    }
    assert {name: metrics[name] for name in expected_metrics} == approx(expected_metrics)


def test_work_uses_previous_force_during_actuation_delay():
    t = np.arange(2) / 10
    metrics = compute_log_metrics(
        create_log(t, x=1 + t**2, v=2 * t, u=5, u_applied=2), load_config("default")
    )
    assert metrics["work"] == approx(2 * 0.03**2 + 5 * (0.1**2 - 0.03**2))


@pytest.mark.parametrize(
    "position_function", [lambda t: 1.52 + 0 * t, lambda t: 1.5 + 0.3 * np.sin(np.pi * t)]
)
def test_offset_or_sustained_oscillation_has_no_settling_time(position_function):
    t = np.arange(201) / 10
    assert compute_log_metrics(create_log(t, r=1.5, x=position_function(t)))["settling_time"] is None


def create_two_step_log():
    t = np.arange(201) / 10
    x = np.where(t < 10, 1.5 + 0.5 * np.exp(-2 * t), 2.504 - 1.004 * np.exp(10 - t))
    return create_log(t, r=np.where(t < 10, 1.5, 2.5), x=x, u=np.sin(t), latency=t / 1000)


def test_run_metrics_report_worst_case_over_steps():
    columns = create_two_step_log()
    metrics = compute_log_metrics(columns)
    first_step, second_step = metrics["steps"]
    assert [(step["t"], step["from"], step["to"]) for step in metrics["steps"]] == [
        (0, 2, 1.5),
        (10, 1.5, 2.5),
    ]
    assert (first_step["settling_time"], second_step["settling_time"], metrics["settling_time"]) == (
        2.0,
        3.8,
        3.8,
    )
    assert first_step["iae"] == approx(0.25, rel=0.01)
    assert metrics["iae"] == approx(np.trapezoid(abs(columns["r"] - columns["x"]), columns["t"]))
    assert metrics["steady_error"] == approx(0.5 * abs(columns["r"] - columns["x"])[180:200].mean(), rel=1e-3)
    assert metrics["latency_p99"] == approx(0.0198, rel=0.02)


@pytest.mark.parametrize("chunk_size", [1, 7, 100])
def test_metrics_are_independent_of_chunk_size(chunk_size):
    expected_metrics, chunked_metrics = (
        compute_log_metrics(create_two_step_log()),
        compute_log_metrics(create_two_step_log(), chunk_size=chunk_size),
    )
    for expected_step, chunked_step in zip(
        expected_metrics.pop("steps"), chunked_metrics.pop("steps"), strict=True
    ):
        assert expected_step == approx(chunked_step)
    assert expected_metrics == approx(chunked_metrics)


def test_moving_reference_has_no_step_response():
    t = np.arange(301) / 10
    metrics = compute_log_metrics(
        create_log(t, r=1.5 + 0.5 * np.sin(3 * t), slope=1.5 * np.cos(3 * t), x=1.5)
    )
    assert (metrics["step_count"], metrics["undershoot"], metrics["settling_time"]) == (1, None, None)


def test_response_metrics_are_undefined_above_max_step_count():
    t = np.arange(MAX_STEP_COUNT + 5) / 10
    metrics = compute_log_metrics(create_log(t, r=1 + t / 1e4, x=1.0))
    assert (metrics["undershoot"], len(metrics["steps"])) == (None, 100)
    assert metrics["max_error"] == approx(0.1, rel=0.01)


def test_empty_and_truncated_logs_give_valid_json():
    empty_metrics = compute_metrics([], None, PAPER_CONFIG)
    truncated_metrics = compute_metrics(
        [create_log(np.array([0, 0.1, 0.4]), r=1.5, x=1.5, u=[1, 3, np.nan])], None, PAPER_CONFIG
    )
    json.dumps([empty_metrics, truncated_metrics], allow_nan=False)
    assert empty_metrics.keys() == truncated_metrics.keys()
    assert empty_metrics["iae"] is None
    assert (truncated_metrics["effort"], truncated_metrics["dropped_samples"]) == (approx(0.1 + 2.7), 2)


def test_metrics_module_imports_no_heavy_library():
    script = "import sys, hil.analysis.metrics; print({'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
