"""The coverage and mutation testing of the firmware core."""

import subprocess
import sys
from math import nan

from tests.harness.core_build import CORE_DIRECTORY, REPOSITORY_ROOT, SAFETY_SOURCES, get_library
from tests.harness.core_driver import SETTINGS, create_c_envelope
from tests.harness.mutants import generate_mutants
from tests.harness.mutation_testing import MutantBuilder, load_equivalent_mutant_names, run_tests


def run_coverage_tool(*pytest_arguments):
    command = [sys.executable, "-m", "tools.safety.coverage", *pytest_arguments]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, check=False)


def test_every_branch_of_safety_code_is_covered():
    result = run_coverage_tool()
    assert result.returncode == 0, result.stdout + result.stderr


def test_coverage_reports_lines_uncovered_by_test_subset():
    result = run_coverage_tool("-k", "not servo_overflow")
    assert result.returncode == 1
    assert "hil_disable_drive(machine, HIL_FAULT_NOT_FINITE)" in result.stdout


def test_mutants_change_code_but_not_comments_or_declarations(tmp_path):
    path = tmp_path / "small.c"
    path.write_text("/* a < b */\nf(int *a, int b)\n{\n  int c = b;\n  if (b < c) {\n    *a = -2;\n  }\n}\n")
    mutated_lines = [mutant.source.splitlines()[mutant.line_number - 1] for mutant in generate_mutants(path)]
    assert sorted(line.strip() for line in mutated_lines) == [
        "*a = -3;",
        "*a = 2;",
        ";",
        "if (b <= c) {",
        "if (b >= c) {",
        "if (false) {",
        "if (true) {",
    ]


def test_mutant_fails_test_that_original_passes(tmp_path):
    def assert_nan_is_outside_envelope():
        envelope = create_c_envelope(SETTINGS.running_envelope)
        for x, v in ((nan, 0.0), (-nan, 0.0), (1.0, nan), (1.0, -nan)):
            assert not get_library().hil_is_inside_envelope(envelope, x, v)

    path, builder = CORE_DIRECTORY / "envelope.c", MutantBuilder(tmp_path)
    source, tests = path.read_text(), [assert_nan_is_outside_envelope]
    assert run_tests(builder.build_library(path, source), tests)
    assert not run_tests(builder.build_library(path, source.replace(" && ", " || ")), tests)


def test_each_listed_survivor_is_generated_mutant():
    mutant_names = {mutant.name for path in SAFETY_SOURCES for mutant in generate_mutants(path)}
    assert load_equivalent_mutant_names() <= mutant_names
