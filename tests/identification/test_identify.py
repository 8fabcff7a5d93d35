import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from hil import api
from hil.config import load_config
from hil.errors import BadInput
from tests.harness.synthetic_logs import generate_random_steps, simulate_response, write_table

TRUE_PLANT = {"mass": 0.8, "damping": 3.0, "stiffness": 200.0, "coulomb": 0.15}


def get_validated_parameters(result, keys=TRUE_PLANT):
    assert result["trustworthy"], result["problems"]
    return {key: result[key] for key in keys}


@pytest.fixture
def data_directory():
    if "HIL_TEST_DATA" not in os.environ:
        pytest.skip("HIL_TEST_DATA does not name a directory of real recordings")
    return Path(os.environ["HIL_TEST_DATA"])


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log.csv"


def test_emps_parameters_match_published_values(data_directory):
    """Janot, Gautier and Brunot, "Data Set and Reference Models of EMPS", 2019."""
    expected_parameters = {"mass": 95.11, "damping": 203.5, "coulomb": 20.39, "stiffness": 0.0}
    result = api.identify(data_directory / "emps_estimation.csv")
    assert get_validated_parameters(result) == approx(expected_parameters, rel=0.03)
    assert (result["offset"], result["damping_ratio"]) == (approx(-3.16, abs=0.3), None)


def test_silverbox_frequency_matches_published_value(data_directory):
    """Wigren and Schoukens, "Three free data sets for development and benchmarking ...", 2013."""
    result = api.identify(data_directory / "silverbox_estimation.csv")
    assert get_validated_parameters(result, ["natural_frequency"]) == {
        "natural_frequency": approx(math.tau * 68.58, rel=0.03)
    }
    assert result["damping_ratio"] == approx(0.047, rel=0.1)


def test_measured_free_decay_frequency_matches_independent_fit(data_directory):
    """Course data from stecuproductions/Embeded_Systems_Project."""
    result = api.identify(data_directory / "free_decay.csv")
    assert get_validated_parameters(result, ["natural_frequency"]) == {
        "natural_frequency": approx(18.9, rel=0.03)
    }


@pytest.mark.parametrize(
    ("sample_rate", "rows_per_step", "true_plant"),
    [
        (10, 10, {"mass": 1, "damping": 0.2, "stiffness": 1, "coulomb": 0.05, "offset": 0.1, "delay": 0.03}),
        (50, 20, {"mass": 2, "damping": 3, "stiffness": 0, "coulomb": 0.2, "offset": -0.05, "delay": 0.01}),
        (50, 25, {"mass": 1, "damping": 12, "stiffness": 10, "coulomb": 0.1, "offset": 0.2, "delay": 0.4}),
    ],
)
def test_identify_recovers_all_parameters_without_initial_estimate(
    log_path, sample_rate, rows_per_step, true_plant
):
    u = generate_random_steps(600, rows_per_step)
    x = simulate_response(u, sample_rate, **true_plant).round(5)
    result = api.identify(write_table(log_path, "t,u,x", np.arange(600) / sample_rate, u, x))
    assert get_validated_parameters(result, true_plant) == approx(true_plant, rel=0.02)
    assert (result["direction"], result["fit_error"]) == (1, approx(0, abs=0.01))


def test_standard_errors_match_estimation_errors_under_noise(log_path):
    u = generate_random_steps(300, 10)
    x = simulate_response(u, 100, **TRUE_PLANT)
    z_scores = []
    for seed in range(4):
        noisy_x = x + 2e-4 * np.random.default_rng(seed).standard_normal(300)
        result = api.identify(write_table(log_path, "t,u,x", np.arange(300) / 100, u, noisy_x))
        z_scores += [(result[key] - TRUE_PLANT[key]) / result["uncertainty"][key] for key in TRUE_PLANT]
    assert 0.4 < np.sqrt(np.mean(np.square(z_scores))) < 2


def test_identify_reads_headerless_tsv_with_rate_and_position_scale(hil, log_path):
    u = generate_random_steps(500, 15)
    encoder_counts = (simulate_response(u, 100, **TRUE_PLANT) * 50_000).round() + 8000
    write_table(log_path, "", u, encoder_counts, separator="\t")
    result = hil("identify", log_path, "--rate", 100, "--position-scale", 2e-5, "--no-plot", "--json").json
    assert get_validated_parameters(result) == approx(TRUE_PLANT, rel=0.02)
    result_without_rate = hil("identify", log_path)
    assert (result_without_rate.exit_code, "--rate" in result_without_rate.stderr) == (2, True)


def test_identify_scales_current_input_and_detects_negative_direction(hil, log_path):
    u = generate_random_steps(500, 15)
    x = simulate_response(u, 100, **TRUE_PLANT)
    write_table(log_path, "Time (ms),Current (A),Position (mm)", np.arange(500) * 10, -u / 4, 1000 * x)
    result = hil("identify", log_path, "--force-scale", 4, "--no-plot", "--json").json
    assert (get_validated_parameters(result), result["direction"]) == (approx(TRUE_PLANT, rel=0.02), -1)


def test_identify_recovers_sample_rate_from_rounded_timestamps(log_path):
    u = generate_random_steps(500, 15)
    t, x = (np.arange(500) / 113).round(3), simulate_response(u, 113, **TRUE_PLANT)
    result = api.identify(write_table(log_path, "t,u,x", t, u, x))
    assert get_validated_parameters(result) == approx(TRUE_PLANT, rel=0.02)
    assert result["rate"] == approx(113, rel=1e-4)


def simulate_pulse_response():
    u = np.repeat([0.0, 2.0, 0.0], [20, 150, 180])
    return np.arange(350) / 100, u, simulate_response(u, 100, **TRUE_PLANT).round(5)


def test_identify_fits_single_pulse_with_stiction(log_path):
    t, u, x = simulate_pulse_response()
    assert x[-20] == x[-1] != 0
    result = api.identify(write_table(log_path, "t,u,x", t, u, x))
    assert get_validated_parameters(result) == approx(TRUE_PLANT, rel=0.03)


@pytest.mark.parametrize("shift_row_count", [4, 40])
def test_noncausal_log_is_untrustworthy(hil, log_path, shift_row_count):
    t, u, x = simulate_pulse_response()
    write_table(log_path, "t,u,x", t, np.roll(u, shift_row_count), x)
    result = hil("identify", log_path, "--no-plot", "--json", "--out", "rig.yaml")
    assert (result.exit_code, result.json["trustworthy"], Path("rig.yaml").exists()) == (1, False, False)
    assert "no causal" in result.stderr


def test_uncorrelated_force_is_untrustworthy(log_path):
    x = simulate_response(generate_random_steps(400, 15), 100, **TRUE_PLANT)
    uncorrelated_u = generate_random_steps(400, 15, seed=1)
    result = api.identify(write_table(log_path, "t,u,x", np.arange(400) / 100, uncorrelated_u, x))
    assert (result["trustworthy"], result["fit_error"] > 0.25) == (False, True)


def test_free_decay_yields_only_frequency_and_damping_ratio(log_path):
    t = np.arange(300) / 100
    x = 7 + 50 * np.exp(-0.1 * 20 * t) * np.cos(20 * 0.99**0.5 * t + 1)
    result = api.identify(write_table(log_path, "", t, x))
    assert (result["natural_frequency"], result["damping_ratio"]) == approx((20, 0.1), rel=1e-3)
    assert (result["mass"], result["direction"], result["trustworthy"]) == (None, None, True)


def test_identify_writes_config_and_plot_for_run_directory(hil):
    task_options = ["--reference", "steps:1@0,2.5@4,0.5@8", "--duration", 12, "--set", "limits.force=8"]
    mock_options = ["--port", "mock", "--fast", "--set", "mock.mass_factor=1.2"]
    hil("run", "--policy", "pid", *task_options, *mock_options, "--out", "run")
    result = hil("identify", "run", "--out", "rig.yaml", "--json")
    config = load_config("rig.yaml")
    assert (config.plant.mass, config.plant.stiffness, config.limits.force) == approx((1.2, 1, 8), rel=0.01)
    assert (result.json["delay"], config.mock.mass_factor) == (approx(0.03, abs=0.002), 1)
    assert "hil train --config rig.yaml" in result.stderr
    with Image.open(result.json["plot"]) as image:
        assert image.width > 1000
    original_text = Path("rig.yaml").read_text()
    assert hil("identify", "run", "--out", "rig.yaml").exit_code == 2
    assert Path("rig.yaml").read_text() == original_text


@pytest.mark.parametrize(("policy", "coulomb"), [("pid", 0.0), ("lqr", 0.15)])
def test_identify_fits_single_closed_loop_step_with_long_standstill(tmp_path, policy, coulomb):
    overrides = {"mock.mass_factor": 1.2, "mock.stiffness_factor": 0.8, "plant.coulomb": coulomb}
    api.run(policy, "mock", overrides=overrides, fast=True, duration=40, out=tmp_path)
    expected_parameters = {"mass": 1.2, "stiffness": 0.8}
    result = api.identify(tmp_path)
    assert get_validated_parameters(result, expected_parameters) == approx(expected_parameters, rel=0.02)


def test_position_identical_to_force_is_untrustworthy(log_path):
    u = generate_random_steps(200, 9)
    assert not api.identify(write_table(log_path, "t,u,x", np.arange(200) / 100, u, u))["trustworthy"]


def test_free_decay_fit_starts_at_release(log_path):
    t = np.arange(200) / 100
    x = np.where(t < 0.5, 1, np.exp(1 - 2 * t) * np.cos(25 * (t - 0.5)))
    result = api.identify(write_table(log_path, "", t, x))
    assert result["natural_frequency"] == approx(math.hypot(25, 2), rel=1e-3)


def test_identify_selects_columns_by_name_or_number(hil, log_path):
    t, u, x = simulate_pulse_response()
    write_table(log_path, "Weg,Zeit,junk,Kraft", x, t, t * np.nan, u)
    assert "'Weg', 'Zeit'" in hil("identify", log_path).stderr
    hil(
        "identify",
        log_path,
        "--time",
        "zeit",
        "--force",
        4,
        "--position",
        "Weg",
        "--no-plot",
        "--out",
        "fit.json",
    )
    assert get_validated_parameters(json.loads(Path("fit.json").read_text())) == approx(TRUE_PLANT, rel=0.03)


@pytest.mark.parametrize(
    ("corrupt_rows", "expected_message"),
    [
        (lambda rows: rows[::-1], "decreases throughout"),
        (lambda rows: np.insert(rows, 98, [0.975, 1, np.inf], axis=0), "line 100: .* not a finite number"),
        (lambda rows: rows[:10], "at least 30"),
        (lambda rows: rows * [1, 1, 0], "never changes"),
    ],
)
def test_identify_rejects_invalid_log_with_line_number(log_path, corrupt_rows, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        api.identify(write_table(log_path, "t,u,x", corrupt_rows(np.column_stack(simulate_pulse_response()))))
