"""The measurement of the board's clock, and the correction of identified models."""

import json
from pathlib import Path

import numpy as np
import pytest

from hil import api
from hil.mock.ports import VirtualPort
from hil.runtime.clock import ClockEstimator

REFERENCE = "steps:1.5@0,2.2@8,0.8@16,1.8@24,1.2@32"


def make_skewed_port_type(rate_ratio):
    """The mock's plant runs on the board's clock, so in the host's seconds its mass is 1 / rate_ratio**2."""
    rng = np.random.default_rng(0)

    class SkewedPort(VirtualPort):
        def get_time(self):
            return super().get_time() / rate_ratio + rng.exponential(0.003)

    return SkewedPort


def estimate_clock(board_times, host_times):
    estimator = ClockEstimator()
    for board_time, host_time in zip(board_times, host_times, strict=True):
        estimator.add_sample(board_time, 5000 + host_time)
    return estimator.estimate_clock()


@pytest.mark.parametrize("link", ["jitter", "spikes", "adapter", "stall"])
def test_uncertainty_bounds_the_error(link):
    rng = np.random.default_rng(1)
    for _ in range(100):
        rate_ratio = rng.uniform(0.994, 1.006)
        board_times = np.arange(0, rng.uniform(5, 90), rng.choice([0.02, 0.08, 0.1, 0.25]))
        send_times = board_times / rate_ratio
        delays = {
            "jitter": rng.exponential(0.005, len(board_times)),
            "spikes": 0.2 * (rng.random(len(board_times)) < 0.1),
            "adapter": (rng.random() - send_times) % 0.016,
            "stall": 0.3 * (board_times > rng.uniform(0.2, 0.8) * board_times[-1]),
        }[link]
        clock = estimate_clock(board_times, send_times + delays)
        assert abs(clock["rate_ratio"] - rate_ratio) <= clock["uncertainty"]
        if link in ("jitter", "spikes") and board_times[-1] > 45:
            assert clock["uncertainty"] < 0.001


@pytest.mark.parametrize(
    ("board_name", "rate_ratio"), [("core", 1.005), ("uno", 0.995)], indirect=["board_name"]
)
def test_identify_corrects_mass_for_skewed_clock(create_harness, board_name, rate_ratio):
    port_type = make_skewed_port_type(rate_ratio)
    harness = create_harness(port_type, mock__board=board_name, task__reference=REFERENCE)
    record = harness.run_pid(duration=40, is_real_time=True)
    harness.close()
    assert record["board_clock"]["rate_ratio"] == pytest.approx(rate_ratio, abs=1e-4)
    model = api.identify(record["folder"])
    assert model["clock_correction"] == record["board_clock"]["rate_ratio"]
    assert model["mass"] == pytest.approx(1 / rate_ratio**2, rel=0.002)

    del record["board_clock"]
    Path(record["folder"], "run.json").write_text(json.dumps(record))
    assert api.identify(record["folder"])["mass"] == pytest.approx(1, rel=0.002)


@pytest.mark.parametrize(("rate_ratio", "duration"), [(1.005, 10), (1.0002, 40), (1.2, 40)])
def test_imprecise_insignificant_or_implausible_rate_is_not_applied(create_harness, rate_ratio, duration):
    harness = create_harness(make_skewed_port_type(rate_ratio), task__reference=REFERENCE)
    record = harness.run_pid(duration=duration, is_real_time=True)
    assert record["board_clock"]["rate_ratio"] == pytest.approx(rate_ratio, abs=1e-3)
    assert api.identify(record["folder"])["clock_correction"] is None


def test_calibrate_reports_clock_correction_and_late_ticks(hil, mocker):
    mocker.patch("hil.mock.ports.RealTimePort", make_skewed_port_type(1.005))
    result = hil("calibrate", "--port", "mock", "--mass-min", 0.8, "--mass-max", 1.25, "--json")
    assert result.json["clock_correction"] == pytest.approx(1.005, abs=1e-4)
    assert result.json["mass"] == pytest.approx(1 / 1.005**2, rel=0.003)
    assert result.json["late_ticks"] == 0
    assert "board clock" in result.stderr
    assert "0 late ticks" in result.stderr


def test_virtual_time_measures_no_clock(create_harness):
    assert create_harness().run_pid()["board_clock"] is None
