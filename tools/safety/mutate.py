"""Mutation testing of the core's safety code by tests/safety/core: python -m tools.safety.mutate [FILE...]"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness.core_build import CORE_DIRECTORY, SAFETY_SOURCES
from tests.harness.mutants import generate_mutants
from tests.harness.mutation_testing import (
    CoreTestCollector,
    MutantBuilder,
    MutantStatus,
    classify_mutant,
    load_equivalent_mutant_names,
    run_tests,
)


def parse_source_paths() -> list[Path]:
    valid_names = [path.name for path in SAFETY_SOURCES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help=f"any of {', '.join(valid_names)} (default: all)")
    file_names = parser.parse_args().files or valid_names
    if unknown_names := set(file_names) - set(valid_names):
        parser.error(f"unknown file {', '.join(unknown_names)}: expected any of {', '.join(valid_names)}")
    return [CORE_DIRECTORY / name for name in file_names]


def main() -> int:
    source_paths, equivalent_names = parse_source_paths(), load_equivalent_mutant_names()
    collector = CoreTestCollector()
    if not collector.collect_tests():
        return 2

    status_counts: Counter[MutantStatus] = Counter()
    with TemporaryDirectory() as build_directory:
        builder = MutantBuilder(Path(build_directory))
        for path in source_paths:
            tests = collector.get_tests(path)
            if not run_tests(builder.build_library(path, path.read_text()), tests):
                print(f"the tests fail on the unmodified {path.name}")
                return 2
            for mutant in generate_mutants(path):
                status = classify_mutant(builder, mutant, tests, equivalent_names)
                status_counts[status] += 1
                if status is MutantStatus.SURVIVED:
                    print(f"SURVIVED {path.name}:{mutant.line_number}: {mutant.name}", flush=True)
    summary = "; ".join(f"{mutant_count} {status}" for status, mutant_count in status_counts.most_common())
    print(f"{status_counts.total()} mutants: {summary}")
    print(f"{sum(os.times()[:4]):.0f} CPU seconds", file=sys.stderr)
    return 1 if status_counts[MutantStatus.SURVIVED] else 0


if __name__ == "__main__":
    sys.exit(main())
