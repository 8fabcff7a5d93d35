import tracemalloc

import pytest

from hil.errors import BadInput
from hil.storage.tables import limits
from hil.storage.tables.headings import parse_heading
from hil.storage.tables.reference import read_reference_table
from hil.storage.tables.units import find_conversion_factor

EXPECTED_POINTS = ([0.0, 2.5, 2.5, 10.0], [1.5, 1.5, 2.0, 0.75])
STANDARD_CSV = "t,r\n0,1.5\n2.5,1.5\n2.5,2\n10,0.75\n"
DECIMAL_COMMA_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def parse_points(tmp_path):
    def parse_content(content):
        path = tmp_path / "reference.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_reference_table(path, duration=20)[:2]

    return parse_content


@pytest.mark.parametrize(
    "text",
    [
        STANDARD_CSV,
        DECIMAL_COMMA_CSV,
        DECIMAL_COMMA_CSV.replace(";", "\t"),
        DECIMAL_COMMA_CSV.replace(";", "  "),
        "sep=;\n" + DECIMAL_COMMA_CSV,
        STANDARD_CSV.replace(",", "\t"),
        STANDARD_CSV.replace(",", ";"),
        STANDARD_CSV.replace(",", " , "),
        STANDARD_CSV.replace("\n", ",\n"),
        "\ufeff" + STANDARD_CSV.replace("\n", "\r\n"),
        STANDARD_CSV.replace("\n", "\r"),
        STANDARD_CSV.upper(),
        STANDARD_CSV.replace("\n", "\n\n,\n"),
        "Run 3, 5 May\n\n" + STANDARD_CSV,
        "Rate,100\n" + STANDARD_CSV,
        "# " + STANDARD_CSV + "# end",
        STANDARD_CSV[4:],
        "Reference for Monday\n" + STANDARD_CSV[4:],
        "Zeit;Soll" + DECIMAL_COMMA_CSV[3:],
        '"t","r"\n"0","1,5"\n"2,5","1,5"\n"2,5","2"\n"10","0,75"\n',
        "r,t\n1.5,0\n1.5,2.5\n2,2.5\n0.75,10",
        ",t,r,note\n0,0,1.5,start\n1,2.5,1.5\n2,2.5,2\n3,10,0.75\n",
        "Time (ms),Setpoint [mm]\n0,1500\n2500,1500\n2500,2000\n10000,750\n",
        "time,r\nms,cm\n0,150\n2500,150\n2500,200\n10000,75\n",
        "time_millis,ref\n0,1.5\n2500,1.5\n2500,2\n10000,0.75\n",
        "t (ms);r\n0;1,5\n2.500;1,5\n2.500;2\n10.000;0,75\n",
        "t (ms);r\n0;1,5\n2 500;1,5\n2 500;2\n10 000;0,75\n",
        "0 s,150 cm\n2.5 s,150 cm\n2.5 s,200 cm\n10 s,75 cm\n",
        "Time,position\n1700000000,1.5\n1700000002.5,1.5\n1700000002.5,2\n1700000010,0.75\n",
        "Time,position\n1700000000000,1.5\n1700000002500,1.5\n1700000002500,2\n1700000010000,0.75\n",
        "t,r\n23:59:55,1.5\n23:59:57.5,1.5\n23:59:57.5,2\n00:00:05,0.75\n",
        "t,r,other\n0,1.5,1\n2.5,1.5,1\n2.5,2,1\n10,0.75,1\n,,1\n",
        "# t (ms), r\n0\t1.5\n2500\t1.5\n2500\t2\n10000\t0.75\n",
        STANDARD_CSV + "Mean,1.4\n",
        STANDARD_CSV.replace("\n", "\n# first position, 10 cm higher\n# seconds\n", 1),
        "# hold 1 min, then step\n" + STANDARD_CSV[4:],
        "# position, over time\n" + STANDARD_CSV[4:],
        STANDARD_CSV[4:].replace("\n", " # start position, gain=2\n"),
        "gain,2\nt,x,xref\n0,0,1.5\n2.5,0,1.5\n2.5,0,2\n10,0,0.75\n",
        "0 s 150 cm\n2.5 s 150 cm\n2.5 s 200 cm\n10 s 75 cm\n",
        "t=0 r=1,5\nt=2,5 r=1,5\nt=2,5 r=2\nt=10 r=0,75\n",
        STANDARD_CSV.encode("utf-16"),
        "t (µs);r\n0;1,5\n2500000;1,5\n2500000;2\n10000000;0,75\n".encode("cp1252"),
    ],
)
def test_csv_dialects_parse_to_same_points(parse_points, text):
    assert parse_points(text) == EXPECTED_POINTS


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        ("title\nt,r\n\n0,1\n1,nan\n", r"line 5: column 2 \('r'\) is empty or NaN"),
        ("t,r\n#DIV/0!,1\n1,1\n2,1\n", "line 2: .* contains '#DIV/0!'"),
        ("t,r\n0,1\n1,inf\n", "line 3: .* not a finite number"),
        ("t,r\n0,1\n1,\n2,1\n", "line 3: .* is empty"),
        ("0,oops\n1,1\n2,1\n", "line 1: column 2 contains 'oops'"),
        ("t,r\n0,1\n2,1\n1,1\n", "line 4: time decreases"),
        ("t,r\n0,1\n1,1\n2,1,5\n", "line 4 has more cells"),
        ("t,r\n0,1,5\n1,2,5\n", "semicolons"),
        ("t\tr\n0\t1,500\n1\t2,250\n", "line 2: .* decimals or thousands"),
        ("t;r\n0;1,5\n1;2,5\n2;1.500\n", "line 4: .* all decimals"),
        ("t,r (kg)\n0,1\n", "'kg', which is not a unit of length"),
        ("t (blips),r\n0,1\n", "'blips' .* is not a unit of time"),
        ("t,r (mm)\ns,cm\n0,1\n", "contradicts"),
        ("t,r\n0,1 m\n1,1 m\n2,50 cm\n", "line 4: .* the column is in m"),
        ("t (ms);r (mm)\n0;500\n1.000;800\n", "line 3: .*'1.000'.* decimals or thousands"),
        ("t,r\n0,1\n5000,1\n5100,2\n", "first changes at 5000 s, long after"),
        ("t (s),r\n86000,1\n86005,2\n", "begin at 0"),
        ("t,r\n0,1\n5000,2\n10000,1\n", "seconds or milliseconds"),
        ("t,r\n0:00,1\n0:05,2\n", "hours:minutes or minutes:seconds"),
        ("t,r,R\n0,1,2\n", "2 columns that could be the reference"),
        ("t,r\n0,1\n5,2\nten,1\n", "line 4: .* contains 'ten'"),
        ("0 1\n5,2\n10,1\n", "another separator"),
        ('t,r,note\n0,1,"\n5,2,"\n10,1,end\n', "hides the rows"),
        ("duration,r\n5,1\n5,2\n", "not named as a time"),
        ("t,0,5\nr,1,2\n", "transpose"),
        ("# position in cm\nt,r\n0,1\n5,2\n", "a remark gives the position in cm"),
        ("1\n2\n", "needs two columns"),
        ("t,r\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ('t,r\n0,1\n1,1\n2,"1\n', "quotation mark"),
        (bytes(range(256)) * 20, "neither text"),
    ],
)
def test_invalid_table_error_names_cause_and_line(parse_points, content, error_pattern):
    with pytest.raises(BadInput, match=error_pattern):
        parse_points(content)


@pytest.mark.parametrize("limit_name", ["MAX_TABLE_BYTES", "MAX_LINE_COUNT", "MAX_CELL_COUNT"])
def test_oversized_file_is_rejected(parse_points, monkeypatch, limit_name):
    monkeypatch.setattr(limits, limit_name, 4)
    with pytest.raises(BadInput, match="limit for a table"):
        parse_points(STANDARD_CSV)


def test_blank_lines_are_rejected_without_memory_for_each(parse_points):
    line_count = 2 * limits.MAX_LINE_COUNT
    tracemalloc.start()
    with pytest.raises(BadInput, match="lines; the limit"):
        parse_points(b"\n" * line_count)
    _, peak_byte_count = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_byte_count < 6 * line_count


def test_stated_unit_permits_reference_longer_than_run(parse_points):
    assert parse_points("t (s),r\n0,1\n5000,1\n6000,2\n") == ([0, 5000, 6000], [1, 1, 2])


@pytest.mark.parametrize(
    ("text", "si_unit", "expected_factor"),
    [
        ("Force (lbf)", "N", 4.44822),
        ("force_mN", "N", 1e-3),
        ("FORCE (MN)", "N", 1e-3),
        ("F [KN]", "N", 1e3),
        ("Time [msec]", "s", 1e-3),
        ("Time (Ms)", "s", 1e-3),
        ("millis", "s", 1e-3),
        ("micros()", "s", 1e-6),
        ("timeMs", "s", 1e-3),
        ("t / min", "s", 60),
        ("Position (mm) Run #1", "m", 1e-3),
        ("Position (filtered) (cm)", "m", 1e-2),
        ("x in mm", "m", 1e-3),
        ("x (km)", "m", 1e3),
        ("x (thou)", "m", 2.54e-5),
        ("Force (MN)", "N", 1e6),
        ("x_in", "m", 0.0254),
        ("pos_mm_raw", "m", 1e-3),
        ("x (mm/s)", "m", None),
        ("x_mm_s", "m", None),
        ("posmm", "m", 1e-3),
        ("pos_0.1mm", "m", None),
        ("x*1000", "m", None),
        ("x (amps)", "m", None),
        ("Force (lb)", "N", None),
        ("x (9**9**9**9)", "m", None),
    ],
)
def test_heading_states_unit(text, si_unit, expected_factor):
    unit = parse_heading(text).unit
    assert unit
    assert find_conversion_factor(unit, si_unit) == (
        expected_factor and pytest.approx(expected_factor, rel=1e-5)
    )


@pytest.mark.parametrize(
    "text",
    [
        "x(t)",
        "x [-]",
        "x_raw",
        "position_ch1",
        "t",
        "u",
        "Force, Ch 2",
        "F_in",
        "x_a",
        "Link position",
        "Set point",
    ],
)
def test_heading_states_no_unit(text):
    assert parse_heading(text).unit == ""


def test_eval_prints_reference_columns_and_units(hil, tmp_path):
    (tmp_path / "path.csv").write_text("millis,Target (cm)\n0,100\n500,120\n")
    result = hil("eval", "--policy", "pid", "--reference", "path.csv", "--duration", 1)
    assert result.exit_code == 0
    assert "column 1 ('millis') in millis, position from column 2 ('Target (cm)') in cm" in result.stderr
