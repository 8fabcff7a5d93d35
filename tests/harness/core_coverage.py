"""Line and branch coverage of the firmware core's safety code, measured with gcov."""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from tests.harness.core_build import (
    CORE_DIRECTORY,
    CORE_TEST_DIRECTORY,
    SAFETY_SOURCES,
    compile_sources,
    get_ffi,
    link_library,
    load_library,
)


class CoveragePoint(NamedTuple):
    file_name: str
    line_number: int
    branch_index: int  # among the line's branches; -1 for the line itself


def measure_coverage(pytest_arguments: Sequence[str]) -> Counter[CoveragePoint] | None:
    """Run the core's tests on an instrumented build. Return the execution counts, or None if pytest fails."""
    with TemporaryDirectory() as directory_name:
        build_directory = Path(directory_name)
        object_paths = compile_sources(CORE_DIRECTORY.glob("*.c"), build_directory, "-O0", "--coverage")
        library = load_library(link_library(object_paths, build_directory / "core.so", "--coverage"))
        if pytest.main([str(CORE_TEST_DIRECTORY), "--quiet", "-p", "no:cacheprovider", *pytest_arguments]):
            return None
        get_ffi().dlclose(library)  # writes the .gcda files
        return _read_execution_counts(build_directory)


def _read_execution_counts(build_directory: Path) -> Counter[CoveragePoint]:
    """The counts of a header are summed over the files that include it."""
    command = ["gcov", "--json-format", "--stdout", "--branch-probabilities", *build_directory.glob("*.gcda")]
    output = subprocess.run(command, cwd=build_directory, check=True, capture_output=True, text=True).stdout
    execution_counts: Counter[CoveragePoint] = Counter()
    for file_report in (entry for report in output.splitlines() for entry in json.loads(report)["files"]):
        if (path := Path(file_report["file"])) in SAFETY_SOURCES:
            for line in file_report["lines"]:
                for branch_index, branch in enumerate([line, *line["branches"]], start=-1):
                    point = CoveragePoint(path.name, line["line_number"], branch_index)
                    execution_counts[point] += branch["count"]
    return execution_counts
