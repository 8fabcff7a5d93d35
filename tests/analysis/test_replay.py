from pathlib import Path

import pytest

from hil import api

RUN_ARGUMENTS = {"reference": "steps:2.7@0,0.3@3", "duration": 6, "out": "run"}


def set_log_cell(column, line_number, value):
    rows = [line.split(",") for line in Path("run/log.csv").read_text().splitlines()]
    rows[line_number - 1][rows[0].index(column)] = value
    Path("run/log.csv").write_text("".join(",".join(row) + "\n" for row in rows))


@pytest.mark.parametrize("policy", ["pid", "lqr", "best"])
def test_moved_run_directory_replays_exactly(hil, policy):
    sensor_overrides = ["sensor.position_noise=0.0003", "sensor.dropout=0.05"]
    record = api.run(policy, "mock", overrides=sensor_overrides, fast=True, skip_check=True, **RUN_ARGUMENTS)
    assert record["metrics"]["filtered_ticks"] and record["metrics"]["dropped_samples"]
    result = hil("replay", Path("run").rename("moved_run"), "--json")
    assert (result.exit_code, result.json["ticks"], result.json["largest_difference"]) == (
        0,
        record["ticks"],
        0,
    )


@pytest.mark.parametrize(
    ("edited_column", "expected_column"), [("x", "u_policy"), ("u_policy", "u_policy"), ("u", "u")]
)
def test_replay_reports_first_difference(hil, edited_column, expected_column):
    api.evaluate("pid", **RUN_ARGUMENTS)
    set_log_cell(edited_column, 22, "1.234")
    result = hil("replay", "run", "--json")
    first_difference = result.json["first_difference"]
    assert (
        result.exit_code,
        first_difference["line"],
        first_difference["t"],
        first_difference["column"],
    ) == (
        1,
        22,
        2.0,
        expected_column,
    )


def test_replay_rejects_replaced_policy_file(hil):
    api.evaluate("best", **RUN_ARGUMENTS)
    Path("run/policy.onnx").write_bytes(b"another")
    result = hil("replay", "run")
    assert (result.exit_code, "hash differs" in result.stderr) == (2, True)
