import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from hil import api
from hil.reporting import figures
from hil.reporting.inputs import load_run_data
from hil.reporting.plotting import downsample_series, use_plot_style
from hil.reporting.simulation import add_simulation

TASK_OPTIONS = {"reference": "steps:1.5@0,2.5@5", "duration": 10}
MARKUP_RUN_NAME = "<script>alert($x^$)"


class PageParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "\n"


def test_report_compares_runs_in_self_contained_page(hil):
    mock_record = api.run(
        "pid", "mock", overrides=["mock.mass_factor=1.2"], fast=True, out=MARKUP_RUN_NAME, **TASK_OPTIONS
    )
    simulator_record = api.evaluate("lqr", out="other", **TASK_OPTIONS)
    result = hil("report", MARKUP_RUN_NAME, "other", "--out", "both.html", "--json")
    assert [run["metrics"] for run in result.json["runs"]] == [
        mock_record["metrics"],
        simulator_record["metrics"],
    ]
    assert re.search(rf"integral absolute error \(m s\) +{mock_record['metrics']['iae']:.5g} ", result.stderr)
    page = PageParser("both.html")
    assert "script" not in page.tags
    assert MARKUP_RUN_NAME in page.text and "All metrics of step 2" in page.text
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 7
    figure_names = ["effort", "force", "phase", "position", "simulation", "timing", "transients"]
    figure_paths = sorted(Path("both-figures").iterdir())
    assert [path.name for path in figure_paths] == [
        f"{name}.{extension}" for name in figure_names for extension in ("pdf", "png")
    ]
    assert {path.read_bytes()[:4] for path in figure_paths} == {b"%PDF", b"\x89PNG"}


def test_simulation_residual_detects_model_mismatch(tmp_path):
    def compute_max_residual(mass_factor):
        run_directory = tmp_path / str(mass_factor)
        overrides = {"mock.mass_factor": mass_factor}
        api.run("pid", "mock", overrides=overrides, fast=True, out=run_directory, **TASK_OPTIONS)
        run = add_simulation(load_run_data("run", run_directory))
        return np.abs(run.simulated_log["x"] - run.log["x"]).max()

    assert compute_max_residual(1.0) < 0.01 and compute_max_residual(1.25) > 0.03


def simulate_killed_host(run_directory, row_count):
    """Reset run.json to its initial state, and truncate the log to `row_count` rows and a partial one."""
    record_path, log_path = Path(run_directory, "run.json"), Path(run_directory, "log.csv")
    record = json.loads(record_path.read_text())
    record.update(outcome="unfinished", ticks=0, final=None, metrics=None, events=[])
    record_path.write_text(json.dumps(record))
    lines = log_path.read_text().splitlines(keepends=True)
    log_path.write_text("".join(lines[: row_count + 1]) + lines[row_count + 1][:9])


@pytest.mark.parametrize("row_count", [0, 40])
def test_report_accepts_killed_run(hil, row_count):
    api.evaluate("pid", out="run", **TASK_OPTIONS)
    simulate_killed_host("run", row_count)
    result = hil("report", "run", "--json")
    (run,) = result.json["runs"]
    assert (result.exit_code, run["ticks"], run["metrics"]["iae"] is None) == (0, row_count, row_count == 0)
    assert "its host was killed" in PageParser("run/report.html").text


def test_training_report_plots_learning_curve_and_replaces_only_reports(hil):
    Path("training").mkdir()
    history_rows = "".join(
        f"{iteration},{iteration / 2},{100 * iteration},{-100 / iteration},{-110 / iteration},\n"
        for iteration in range(1, 11)
    )
    Path("training/history.csv").write_text(
        f"iteration,seconds,steps,return,average,centre_return\n{history_rows}11,5"
    )
    for _ in range(2):
        report = hil("report", "training", "--json").json
    assert (report["trainings"][0]["final_average"], Path(report["figures"][0]).name) == (-11, "learning.png")
    Path("unrelated.html").write_text("<p>not a report</p>")
    assert hil("report", "training", "--out", "unrelated.html").exit_code == 2
    assert Path("unrelated.html").read_text() == "<p>not a report</p>"


def test_force_plot_downsamples_long_run_and_preserves_peaks(tmp_path):
    api.evaluate("pid", out=tmp_path, **TASK_OPTIONS)
    run = load_run_data("run", tmp_path)
    log = {name: np.tile(values, 10_000) for name, values in run.log.items()} | {"t": np.arange(10**6) / 10}
    log["u_policy"][654_321], log["u_applied"][123_457] = 77.0, -66.0
    with use_plot_style():
        requested_line, applied_line, *_ = figures._plot_forces([run._replace(log=log)]).axes[0].lines
    assert (requested_line.get_ydata().max(), applied_line.get_ydata().min()) == (77, -66)
    assert len(requested_line.get_ydata()) < 4000


def test_downsampling_preserves_peak_adjacent_to_nan():
    values = np.zeros(100_001)
    values[-3:] = -4, 5, np.nan
    _, downsampled_values = downsample_series(np.arange(len(values)), values)
    assert (np.nanmin(downsampled_values), np.nanmax(downsampled_values)) == (-4, 5)


def test_load_run_returns_data_frame(tmp_path):
    record = api.evaluate("pid", out=tmp_path, **TASK_OPTIONS)
    data_frame = api.load_run(tmp_path)
    assert (len(data_frame), list(data_frame.columns[:6])) == (100, ["t", "r", "x", "v", "u_policy", "u"])
    assert (data_frame.u**2).sum() / 10 == approx(record["metrics"]["effort"])
    assert data_frame.attrs["outcome"] == "completed"


def test_report_does_not_import_pandas(tmp_path):
    api.run("pid", "mock", fast=True, out=tmp_path, **TASK_OPTIONS)
    script = "import sys; from hil import api; api.report(sys.argv[1]); print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "False"


def test_report_rejects_non_run_directory_and_corrupt_log(hil):
    assert "not a run directory" in hil("report", ".").stderr
    api.evaluate("pid", out="run", **TASK_OPTIONS)
    lines = Path("run/log.csv").read_text().splitlines(keepends=True)
    Path("run/log.csv").write_text("".join([*lines[:20], lines[5], *lines[20:]]))
    result = hil("report", "run")
    assert (result.exit_code, "line 21: t is not strictly increasing" in result.stderr) == (2, True)
