import re

import numpy as np
import pytest

from hil import api
from hil.errors import BadInput
from hil.storage.run_reader import open_run


@pytest.fixture
def log_path(tmp_path, mocker):
    mocker.patch("hil.storage.run_reader._CHUNK_BYTES", 1000)
    api.evaluate("pid", duration=3, out=tmp_path)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    "transform_text",
    [
        pytest.param(lambda text: "\ufeff" + text.replace("\n", "\r\n"), id="bom-crlf"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n  \n"), id="blank-lines"),
        pytest.param(lambda text: re.sub(r"([^,\n]+)", r'"\1"', text), id="quoted-cells"),
        pytest.param(lambda text: text.replace("\n", ",\u00b5\n"), id="extra-text-column"),
        pytest.param(lambda text: text + "3.0,1.5,1.", id="truncated-last-row"),
    ],
)
def test_resaved_log_gives_identical_values(log_path, transform_text):
    expected_log = open_run(log_path.parent).read_log()
    log_path.write_bytes(transform_text(log_path.read_text()).encode())
    np.testing.assert_equal(open_run(log_path.parent).read_log(), expected_log)


@pytest.mark.parametrize("invalid_line", ["# note\n", "2.0,1.5\n", "text," * 22 + "\n"])
def test_invalid_row_is_rejected_with_its_line_number(log_path, invalid_line):
    lines = log_path.read_text().splitlines(keepends=True)
    log_path.write_text("".join([*lines[:20], invalid_line, *lines[20:]]))
    with pytest.raises(BadInput, match="line 21: a cell is missing or is not a number"):
        open_run(log_path.parent).read_log()
