import math

import pytest

from hil.config import load_config
from hil.control.reference import evaluate_reference
from hil.errors import BadInput
from hil.storage.references import load_reference, parse_reference


@pytest.mark.parametrize(
    ("specification", "t", "expected_position_and_slope"),
    [
        ("1.5", 99, (1.5, 0)),
        ("steps:1@0,2@0.3", 0.2, (1, 0)),
        ("steps:1@0,2@0.3", 3 / 10, (2, 0)),
        ("Steps:1@5,2@9", 0, (1, 0)),
        ("ramp:1,2,4", 1, (1.25, 0.25)),
        ("ramp:1,2,4", 5, (2, 0)),
        ("sine:1.5,0.5,0.25", 0, (1.5, math.pi / 4)),
        ("sine:1.5,0.5,0.25", 1, (2, 0)),
    ],
)
def test_reference_evaluates_to_position_and_slope(specification, t, expected_position_and_slope):
    assert evaluate_reference(parse_reference(specification), t) == pytest.approx(
        expected_position_and_slope, abs=1e-12
    )


def test_csv_reference_is_interpolated_linearly(tmp_path):
    path = tmp_path / "path.csv"
    path.write_text("t,r\n0,1\n2,2\n2,0.5\n")
    reference = parse_reference(str(path))
    assert [evaluate_reference(reference, t) for t in (1, 2, 9)] == [(1.5, 0.5), (0.5, 0), (0.5, 0)]


@pytest.mark.parametrize(
    ("specification", "error_pattern"),
    [
        ("3.5", "outside"),
        ("0.01", "stopping distance"),
        ("sine:1.5,1.6,0.1", "outside"),
        ("steps:1@0,-1@5", "outside"),
        ("sine:1.5,0.1,6", "half the loop"),
        ("steps:1@5,2@1", "must increase"),
        ("ramp:1,2,0", "above 0"),
        ("1,5", "decimal points"),
        ("nan", "neither a file"),
        ("missing.csv", "neither a file"),
        ("x" * 5000, "neither a file"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_reference_is_rejected(specification, error_pattern):
    with pytest.raises(BadInput, match=error_pattern):
        load_reference(load_config(None, {"task.reference": specification}))
