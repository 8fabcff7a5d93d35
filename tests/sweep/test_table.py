import csv

import numpy as np
import pytest

from hil.sweep.table import compute_statistics, write_tables


def test_bootstrap_interval_matches_normal_interval_for_large_sample():
    values = np.random.default_rng(1).normal(50, 10, 400)
    statistics, half_width = compute_statistics(list(values)), 1.96 * values.std() / 20
    expected_interval = values.mean() + np.array([-half_width, half_width])
    assert (statistics["low"], statistics["high"]) == pytest.approx(expected_interval, abs=0.1)


def test_statistics_handle_empty_single_and_constant_samples():
    assert compute_statistics([]) == dict.fromkeys(["mean", "low", "high", "median"])
    assert compute_statistics([3]) == {"mean": 3, "low": None, "high": None, "median": 3}
    assert compute_statistics([2, 2]) == dict.fromkeys(["mean", "low", "high", "median"], 2)


def test_tables_escape_formulas_but_not_negative_numbers(tmp_path):
    write_tables([{"name": "=1+1", "settings": {"plant.load": -1.0}, "trials": [{"seed": 0}]}], tmp_path)
    for file_name in ("table.csv", "trials.csv"):
        (row,) = csv.DictReader((tmp_path / file_name).read_text().splitlines())
        assert (row["name"], row["plant.load"]) == ("'=1+1", "-1.0")
