"""What is read from users' logs, before any fit."""

import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.io import savemat

from hil.errors import BadInput
from hil.identification.columns import Scales, TableOptions
from hil.identification.sample_times import estimate_sample_times
from hil.identification.table_recording import read_table_recording
from tests.harness.synthetic_logs import generate_random_steps, simulate_response

T = np.arange(200) / 50
U = generate_random_steps(200, 15).round(3)
X = simulate_response(U, 50, mass=0.5, damping=0.4, stiffness=18).round(6)
DECAY = (0.1 * np.exp(-0.12 * T) * np.cos(6 * T)).round(6)
FRAME = pd.DataFrame({"Time (ms)": T * 1000, "Force (N)": U, "Position (mm)": X * 1000})


def format_log(header, row_template):
    """Return `header` and a line for each sample. The template's fields are the keywords below."""
    samples = zip(T, U, X, np.gradient(X, T), DECAY, np.convolve(DECAY, [0.25] * 4)[:200], strict=True)
    return header + "".join(
        row_template.format(
            t=t,
            ms=round(t * 1000),
            clock=f"12:01:{t:06.3f}",
            u=u,
            x=x,
            mm=x * 1000,
            v=v,
            decay=decay,
            mean=mean,
        )
        + "\n"
        for t, u, x, v, decay, mean in samples
    )


def create_workbook(**frames):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for name, frame in frames.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return content.getvalue()


def create_matlab_file(**variables):
    savemat(content := io.BytesIO(), variables)
    return content.getvalue()


@pytest.fixture
def read_log(tmp_path):
    def read_content(content, force_scale=None, position_scale=None, **options):
        content = content if isinstance(content, bytes) else content.encode()
        path = tmp_path / ("log.mat" if content.startswith(b"MATLAB") else "log.txt")
        path.write_bytes(content)
        return read_table_recording(path, TableOptions(**options), Scales(force_scale, position_scale))

    return read_content


def assert_equals_forced_log(recording):
    np.testing.assert_allclose(recording[:3], [T, U, X], atol=1e-6)


FORCED_LOGS = {
    "no header": format_log("", "{t},{u},{x}"),
    "millis": format_log("millis,force,position\n", "{ms},{u},{x}"),
    "units twice": format_log("Time [ms],Force (N),Position (mm)\nms,-,mm\n", "{ms},{u},{mm}"),
    "units only": format_log("ms,N,mm\n", "{ms},{u},{mm}"),
    "three header rows": format_log("Run 1\nTime\tForce\tPosition\nt\tF\tx\ns\tN\tmm\n\n", "{t}\t{u}\t{mm}"),
    "comment row": format_log("Time,Force,Position\nms,N,mm\nclock,load cell,laser\n", "{ms},{u},{mm}"),
    "run labels": format_log("Data Set 1:Position(mm);Force, Ch A (N);Time (s) Run #1\n", "{mm};{u};{t}"),
    "aligned": format_log("Elapsed time ms   Motor force N   Cart position mm\n", "{ms:9} {u:12} {mm:12.3f}"),
    "spare columns": format_log(",velocity,x,note,t,u\n", "{ms},{v},{x},ok,{t},{u}"),
    "German": format_log("Zeit / s;Kraft / N;Weg / mm\n", "{t};{u};{mm}").replace(".", ","),
    "messages": format_log("Booting\nt,u,x\n", "{t},{u},{x}") + "Done\nMean,0.1,0.2\n",
    "parameter block": format_log("mass,k,c\n0.5,18,0.4\nt,u,x\n", "{t},{u},{x}"),
    "LabVIEW": format_log("Y_Unit_Label\tN\tmm\nX0\t0\t0\n***\ntime\tforce\tposition\n", "{t}\t{u}\t{mm}"),
    "units in cells": format_log("", "{ms} ms,{u} N,{mm:.3f} mm"),
    "Unix time": format_log("%time,field.force,field.position\n", "180000000{ms:04}000000,{u},{x}"),
    "ISO time": format_log("timestamp,force,position\n", "2027-01-08T{clock}Z,{u},{x}"),
    "monitor stamps": format_log("12:00:59.000 -> Ready\n", "{clock} -> {u},{x}"),
    "monitor header": format_log("12:00:59.000 -> force, pos_mm\n", "{clock} -> {u}, {mm}"),
    "monitor and millis": format_log("", "{clock} -> {ms},{u},{x}"),
    "monitor export": format_log("", "{clock},{u},{x}"),
    "labels": format_log("", "time:{t},force:{u},pos:{x}"),
    "labels with units": format_log("", "Time: {ms} ms  Force: {u} N  Position: {mm:.3f} mm"),
    "a label on each line": format_log("", "millis = {ms}\nforce = {u}\npos = {x}"),
    "workbook": create_workbook(notes=pd.DataFrame({"mass": [0.5]}), data=FRAME),
    "MATLAB struct": create_matlab_file(log={"t": T, "u": U, "x": X * 1000, "x_unit": "mm"}, mass=0.5),
    "MATLAB matrix": create_matlab_file(data=np.array([T, U, X])),
    "Simulink": create_matlab_file(
        force={"time": T, "signals": {"values": U}}, position={"time": T, "signals": {"values": X}}
    ),
}


@pytest.mark.parametrize("name", FORCED_LOGS)
def test_log_forms_give_same_recording(read_log, name):
    assert_equals_forced_log(read_log(FORCED_LOGS[name]))


# The log, what its rejection says, and the options with which it is then read correctly.
AMBIGUOUS_LOGS = {
    "integer time": (format_log("Timestamp,u,x\n", "{ms},{u},{x}"), "--time-unit", {"time_unit": "ms"}),
    "unknown time unit": (format_log("t (tk),u,x\n", "{ms},{u},{x}"), "--time-unit", {"time_unit": "ms"}),
    "micros like Unix time": (
        format_log("t,u,x\n", "180{ms:04}000,{u},{x}"),
        "--time-unit",
        {"time_unit": "us"},
    ),
    "wrong dimension": (format_log("t,u (kg),x\n", "{t},{u},{x}"), "--force-scale", {"force_scale": 1}),
    "current": (format_log("t,current,x\n", "{t},{u},{x}"), "--force-scale", {"force_scale": 1}),
    "counts": (format_log("t,u,counts\n", "{t},{u},{mm}"), "--position-scale", {"position_scale": 1e-3}),
    "unknown units row": (format_log("t,u,x\n,,zk\n", "{t},{u},{mm}"), "'zk'", {"position_scale": 1e-3}),
    "unnamed force": (format_log("t,motor,x\n", "{t},{u},{x}"), "--force motor", {"force_column": "motor"}),
    "remark": (format_log("Position in mm\nt,u,x\n", "{t},{u},{mm}"), "gives mm", {"position_scale": 1e-3}),
    "raw and converted": (
        format_log("t,u,x,pos_mm\n", "{t},{u},{v},{mm}"),
        "--position",
        {"position_column": 4},
    ),
    "two runs": (format_log("t,u,x1,x2\n", "{t},{u},{x},{decay}"), "--position", {"position_column": "x1"}),
    "motion along y": (format_log("t,u,x,y\n", "{t},{u},0.1,{x}"), "--position", {"position_column": "y"}),
    "swapped": (format_log("", "{t},{x},{u}"), "--force", {"force_column": 3, "position_column": 2}),
    "no time": (format_log("", "{u},{x}"), "--rate", {"sample_rate": 50}),
    "two sheets": (create_workbook(a=FRAME * 2, b=FRAME), "--sheet", {"sheet_name": "B"}),
}


@pytest.mark.parametrize("name", AMBIGUOUS_LOGS)
def test_ambiguous_log_is_rejected_with_option_that_resolves_it(read_log, name):
    content, error_pattern, options = AMBIGUOUS_LOGS[name]
    with pytest.raises(BadInput, match=error_pattern):
        read_log(content)
    assert_equals_forced_log(read_log(content, **options))


@pytest.mark.parametrize(
    ("content", "options", "error_pattern"),
    [
        (FORCED_LOGS["units twice"], {"position_scale": 1e-3}, "omit --position-scale"),
        (FORCED_LOGS["units twice"], {"time_unit": "us"}, "contradicts --time-unit"),
        (format_log("", "{t},{decay},{mean}"), {}, "follows the motion"),
        (format_log("", "{t},{v},{x}"), {}, "follows the motion"),
        (format_log("", "{t},{decay}"), {"sample_rate": 50}, "like a time"),
        (format_log("t,force,x\n", "{t},{decay},{decay}"), {}, "spring's force"),
        (format_log("t,u,velocity\n", "{t},{u},{v}"), {}, "--position"),
        (format_log("t,u,x\n", "{t},{u},"), {}, "column 3 .* is empty"),
        (FORCED_LOGS["workbook"][:2000], {}, "not a readable workbook"),
        (FORCED_LOGS["MATLAB struct"][:900], {}, "not a readable MATLAB file"),
        (b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(400), {}, "-v7"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else type(value).__name__,
)
def test_log_is_rejected_with_cause(read_log, content, options, error_pattern):
    with pytest.raises(BadInput, match=error_pattern):
        read_log(content, **options)


@pytest.mark.parametrize("header", ["time,position,filtered\n", "t,x,y\n", "t,Angle (deg),velocity\n"])
def test_spare_column_is_not_force(read_log, header):
    recording = read_log(format_log(header, "{t},{decay},{mean}"))
    assert recording.u is None
    assert recording.x[-100:] == approx(DECAY[-100:])


def test_sinusoidal_drive_is_taken_neither_for_spring_force_nor_for_free_decay(read_log):
    t = np.arange(1000) / 50
    frame = pd.DataFrame({"t": t, "u": np.sin(2 * t)})
    frame["x"] = simulate_response(frame["u"].to_numpy(), 50, mass=0.5, damping=0.4, stiffness=18)
    assert read_log(frame.to_csv(index=False)).u is not None
    with pytest.raises(BadInput, match="--force drive"):
        read_log(frame.rename(columns={"u": "drive"}).to_csv(index=False))


def test_frame_numbers_show_dropped_frames(read_log):
    frame = pd.DataFrame({"frame": range(200), "u": U, "x": X}).drop([50, 120])
    assert read_log(frame.to_csv(index=False), sample_rate=50).t == approx(np.delete(T, [50, 120]))


def test_restart_selects_longest_stretch_and_names_its_lines(read_log):
    recording = read_log(format_log("t,u,x\n0,0,0\n0.02,0,0\nt,u,x\n", "{t},{u},{x}") + "0,0,0\n")
    assert_equals_forced_log(recording)
    assert "lines 5 to 204" in recording.source.notes[0]


def test_shorter_column_ends_recording(read_log):
    text = format_log("t1;u1;x1;t2;x2\n", "{t};{u};{x};{t};{decay}") + ";;;4.0;0.1\n;;;4.02;0.1\n"
    assert_equals_forced_log(read_log(text, time_column="t1", position_column="x1"))


def test_empty_force_cells_hold_last_force(read_log):
    frame = pd.DataFrame({"t": T, "u": np.where(np.arange(200) % 15, np.nan, U), "x": X})
    recording = read_log(frame.to_csv(index=False))
    np.testing.assert_allclose([recording.u_times, recording.u], [T[::15], U[::15]], atol=1e-9)
    assert recording.x == approx(X)


UNIFORM_TIMES = np.arange(3600) / 30
IRREGULAR_TIMES = UNIFORM_TIMES + np.random.default_rng(0).uniform(0, 0.025, 3600)
INCOMPLETE_TIMES = np.delete(UNIFORM_TIMES, [5, 900, 901, 902, 2000])


@pytest.mark.parametrize(
    ("true_times", "stamps", "tolerance"),
    [
        (INCOMPLETE_TIMES, INCOMPLETE_TIMES.round(3), 1e-4),
        (UNIFORM_TIMES, np.array([float(f"{t:.4g}") for t in UNIFORM_TIMES]), 2e-3),
        (UNIFORM_TIMES, np.ceil(UNIFORM_TIMES / 0.11) * 0.11, 2e-3),
        (UNIFORM_TIMES, IRREGULAR_TIMES, 2e-3),
        (IRREGULAR_TIMES, IRREGULAR_TIMES, 1e-9),
    ],
    ids=["dropped", "four digits", "batches", "late stamps", "irregular sampling"],
)
def test_sample_times_are_recovered(true_times, stamps, tolerance):
    assert np.ptp(estimate_sample_times(stamps, np.cos(6 * true_times)) - true_times) < tolerance
