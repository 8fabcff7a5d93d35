"""Branch coverage of the core's safety code by tests/safety/core: python -m tools.safety.coverage"""

import sys

from tests.harness.core_build import CORE_DIRECTORY, SAFETY_SOURCES
from tests.harness.core_coverage import measure_coverage


def main() -> int:
    execution_counts = measure_coverage(sys.argv[1:])
    if execution_counts is None:
        return 2
    measured_files = {point.file_name for point in execution_counts}
    if unmeasured_files := {path.name for path in SAFETY_SOURCES} - measured_files:
        print(f"gcov reported no data for {', '.join(sorted(unmeasured_files))}")
        return 2
    uncovered_lines = {point[:2] for point, hit_count in execution_counts.items() if not hit_count}
    for file_name, line_number in sorted(uncovered_lines):
        source_line = (CORE_DIRECTORY / file_name).read_text().splitlines()[line_number - 1]
        print(f"not covered: {file_name}:{line_number}: {source_line.strip()}")
    branch_counts = [hit_count for point, hit_count in execution_counts.items() if point.branch_index >= 0]
    print(f"{sum(map(bool, branch_counts))} of {len(branch_counts)} branches taken")
    return 1 if uncovered_lines else 0


if __name__ == "__main__":
    sys.exit(main())
