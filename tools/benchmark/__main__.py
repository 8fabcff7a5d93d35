"""Measure hil and its peers, and print a Markdown table. Exits with 1 if a target is missed."""

import argparse
import json
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from tools.benchmark import learning, running, scaling
from tools.benchmark.measure import BenchmarkOptions, BenchmarkResult

BENCHMARKS = {
    "returns": learning.measure_time_to_return,
    "generation": learning.measure_generation_time,
    "updates": learning.measure_update_rates,
    "pendulum": learning.measure_pendulum_time,
    "latency": running.measure_latency,
    "jitter": running.measure_jitter,
    "footprint": running.measure_footprint,
    "virtual": running.measure_virtual_time,
    "scaling": scaling.measure_scaling,
}
_STATUS_LABELS = {None: "", True: "met", False: "**missed**"}


def main() -> int:
    arguments = _parse_arguments()
    options = BenchmarkOptions(arguments.seeds, arguments.cap, arguments.minutes)
    log_path = arguments.log and arguments.log.absolute()
    has_missed_target = False

    print("| row | quantity | measured | target | status |\n|---|---|---|---|---|", flush=True)
    for row_name in arguments.rows or BENCHMARKS:
        start_time = time.monotonic()
        with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
            for result in BENCHMARKS[row_name](options):
                cells = (
                    row_name,
                    result.description,
                    result.value,
                    result.target,
                    _STATUS_LABELS[result.is_target_met],
                )
                print(f"| {' | '.join(cells)} |", flush=True)
                has_missed_target |= result.is_target_met is False
                if log_path:
                    _append_to_log(log_path, row_name, result)
        print(f"{row_name} took {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    return int(has_missed_target)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--seeds", type=int, default=5, help="seeds per training (default: 5)")
    parser.add_argument("--cap", type=float, default=90, help="a peer's training timeout in s (default: 90)")
    parser.add_argument("--minutes", type=float, default=10, help="duration of a latency run (default: 10)")
    parser.add_argument("--log", type=Path, help="append each result, with its samples, as a line of JSON")
    arguments = parser.parse_args()
    if unknown_rows := set(arguments.rows) - set(BENCHMARKS):
        parser.error(f"unknown row {min(unknown_rows)}; the rows are {', '.join(BENCHMARKS)}")
    for option in ("seeds", "cap", "minutes"):
        if (value := getattr(arguments, option)) <= 0:
            parser.error(f"--{option} must be above 0, not {value:g}")
    return arguments


def _append_to_log(log_path: Path, row_name: str, result: BenchmarkResult) -> None:
    log_entry = {
        "row": row_name,
        "what": result.description,
        "figure": result.value,
        "target": result.target,
        "met": result.is_target_met,
        "samples": result.samples,
    }
    with log_path.open("a") as log_file:
        print(json.dumps(log_entry), file=log_file)


if __name__ == "__main__":
    sys.exit(main())
