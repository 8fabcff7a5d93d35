"""However a log is saved, `hil identify` gives the right model or does not exit with 0."""

from pathlib import Path

import numpy as np
from pytest import approx

from hil import api
from tests.harness.random_logs import generate_random_log
from tests.harness.synthetic_logs import generate_random_steps, simulate_response, write_table

SEED_COUNT = 40


def test_random_log_never_gives_wrong_model(hil):
    success_count = 0
    for seed in range(SEED_COUNT):
        log = generate_random_log(seed)
        Path("log.csv").write_text(log.text)
        result = hil("identify", "log.csv", "--no-plot", "--json")
        if result.exit_code:
            assert (result.exit_code, " --" in result.stderr) == (
                2,
                True,
            )
            continue
        success_count += 1
        for key, expected_value in log.expected.items():
            tolerance = 0.1 if key == "damping_ratio" else 0.02
            expected = expected_value and approx(expected_value, rel=tolerance)
            assert result.json[key] == expected, (seed, key, log.description)
    assert success_count > SEED_COUNT / 3


def test_row_for_each_encoder_count_is_fitted_on_its_time_stamps(tmp_path):
    t = np.arange(0, 10, 1e-4)
    counts = np.floor(50 * np.exp(-0.12 * t) * np.cos(6 * t))
    indices = np.flatnonzero(np.diff(counts)) + 1
    result = api.identify(write_table(tmp_path / "log.csv", "timestamp,counts", t[indices], counts[indices]))
    assert (result["natural_frequency"], result["damping_ratio"]) == (
        approx(6, abs=0.01),
        approx(0.02, abs=1e-3),
    )


def test_unknown_force_within_gaps_does_not_bias_fit(tmp_path):
    u = generate_random_steps(500, 12)
    rows = np.column_stack(
        [np.arange(500) / 20, u, simulate_response(u, 20, mass=0.5, damping=0.4, stiffness=18)]
    )
    rows = np.delete(rows, np.r_[95:97, 130:160, 239:242, 350:375], axis=0)
    result = api.identify(write_table(tmp_path / "log.csv", "t,u,x", rows))
    assert (result["mass"], result["damping"], result["stiffness"]) == approx((0.5, 0.4, 18), rel=0.003)


def test_implausibly_slow_rig_requires_time_unit(hil):
    milliseconds = np.arange(500) / 10
    write_table("log.csv", "t,x", milliseconds, np.exp(-0.01 * milliseconds) * np.cos(0.3 * milliseconds))
    result = hil("identify", "log.csv", "--no-plot")
    assert (result.exit_code, "--time-unit" in result.stderr) == (2, True)
    result = hil("identify", "log.csv", "--no-plot", "--time-unit", "ms", "--json")
    assert result.json["natural_frequency"] == approx(300, rel=1e-3)
    assert "time from column 1 ('t') in ms" in result.stderr
