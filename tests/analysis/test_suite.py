import multiprocessing

import numpy as np
import pytest

from hil import api, parallel
from hil.analysis import robustness
from hil.analysis.sensitivity import Factor, SensitivityAnalysis, list_factors
from hil.config import load_config
from hil.controllers.run_request import load_run_request
from hil.sim.scenarios import SCENARIO_COLUMNS
from tests.harness.files import write_linear_policy


@pytest.fixture
def small_suite(mocker):
    mocker.patch.object(robustness, "SCENARIO_COUNT", 20)
    mocker.patch.object(robustness, "list_factors", lambda config: list_factors(config)[:2])
    mocker.patch("os.process_cpu_count", return_value=2)


def test_default_and_paper_configs_sample_same_standard_scenarios():
    default_batch, paper_batch = (
        robustness.sample_suite_scenarios(robustness.build_suite_config(load_config(name)))
        for name in ("default", "paper")
    )
    assert np.array_equal(default_batch.parameters, paper_batch.parameters)
    assert np.array_equal(default_batch.inputs, paper_batch.inputs)
    assert default_batch.inputs.shape[:2] == (1000, 201)
    expected_ranges = {
        "mass": (0.7, 1.3),
        "damping": (0.1, 0.4),
        "stiffness": (0.7, 1.3),
        "coulomb": (0, 0.2),
        "delay": (0, 0.1),
        "start": (0.3, 2.7),
        "position_noise": (3e-4, 3e-4),
        "velocity_noise": (5e-3, 5e-3),
    }
    for column_name, column in zip(SCENARIO_COLUMNS, default_batch.parameters.T, strict=True):
        assert (column.min(), column.max()) == pytest.approx(
            expected_ranges.get(column_name, (0, 0)), abs=0.01 * np.ptp(column) + 1e-9
        )


def test_single_policy_metrics_are_top_level_keys(hil, small_suite):
    result = hil("eval", "--suite", "robustness", "--policy", "pid", "--json").json
    controller, config, _ = load_run_request("pid")
    suite_config = robustness.build_suite_config(config)
    batch = robustness.sample_suite_scenarios(suite_config)
    episode_metrics = robustness.evaluate_scenarios(controller, config, suite_config, batch)
    assert result["iae"] == pytest.approx(np.mean([metrics.iae for metrics in episode_metrics]))
    assert (result["standard"], result["safety_stops"]) == (True, 0)
    assert 0 < result["steady_error"] < 0.002
    assert result["total_variation"] > 10


def test_policy_metrics_do_not_depend_on_other_policies(hil, small_suite):
    result = hil("eval", "--suite", "robustness", "--policy", "best", "--policy", "lqr", "--json")
    assert "iae" not in result.json
    assert result.json["policies"]["lqr"] == api.robustness("lqr")["policies"]["lqr"]
    assert "steady error" in result.stderr


def test_policies_reuse_workers_and_scenarios(small_suite, mocker):
    executor_spy = mocker.spy(parallel, "ProcessPoolExecutor")
    sampling_spy = mocker.spy(robustness, "sample_scenarios")
    api.robustness(["pid", "lqr"])
    assert (executor_spy.call_count, sampling_spy.call_count) == (2, 1)


def test_suite_gives_same_result_in_daemonic_process(small_suite):
    def run_small_suite():
        robustness.SCENARIO_COUNT = 20
        return api.robustness("pid")

    worker = parallel.WorkerProcess()
    try:
        worker.submit_task(lambda: setattr(multiprocessing.current_process(), "daemon", True))
        assert worker.submit_task(parallel.compute_worker_count).result() == 0
        daemon_result = worker.submit_task(run_small_suite).result()
    finally:
        worker.close()
    expected_result = api.robustness("pid")
    assert daemon_result["iae"] == expected_result["iae"]
    assert daemon_result["limits"]["mass_high"] == expected_result["limits"]["mass_high"]


def test_baseline_uses_config_of_policy_file(small_suite, tmp_path):
    policy_path = write_linear_policy(tmp_path / "p.onnx", overrides={"plant.mass": 1.5})
    result = api.robustness(["pid", policy_path])
    assert not result["standard"]
    assert result["policies"]["pid"]["limits"]["mass_low"]["nominal"] == 1.5


@pytest.mark.parametrize("bias", [10.0, np.nan])
def test_suite_counts_safety_stops(hil, small_suite, bias):
    write_linear_policy("p.onnx", {"x": 0.0}, bias, {"safety.filter": False})
    result = hil("eval", "--suite", "robustness", "--policy", "p.onnx", "--json").json
    assert result["safety_stops"] == 20
    assert result["limits"]["mass_low"]["held"] is None


def test_parameter_limit_brackets_analytic_value(tmp_path):
    policy_path = write_linear_policy(tmp_path / "p.onnx", {"r": 1, "e": 12, "de": 5})
    controller, config, _ = load_run_request(policy_path, None, ["plant.coulomb=0"])
    limit = SensitivityAnalysis(controller, config).find_parameter_limit(Factor("load", "load", "N", 2.0))
    assert limit["held"] < 0.03 * 13 < limit["lost"] < 1.1 * limit["held"]


@pytest.mark.parametrize("factor", list_factors(load_config()), ids=lambda factor: factor.name)
def test_each_factor_affects_simulation(factor):
    controller, config, _ = load_run_request("pid")
    limit = SensitivityAnalysis(controller, config).find_parameter_limit(factor)
    is_unlimited = factor.name in ("stiffness_low", "damping_low")
    assert limit["held"] not in (None, limit["nominal"])
    assert (limit["lost"] is None) == is_unlimited
