"""Run `best` and `pid` on rigs and loads outside `ranges`: python -m tools.safety.mismatch --help"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.harness.mismatch import run_mismatch_trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the first trial's seed; each next one adds 1")
    parser.add_argument("--jobs", type=int, help="the number of processes; by default, one per core")
    options = parser.parse_args()
    outcome_counts: Counter[str] = Counter()
    failed_count = 0
    with ProcessPoolExecutor(options.jobs) as executor:
        seeds = range(options.seed, options.seed + options.trials)
        for seed, result in zip(seeds, executor.map(run_mismatch_trial, seeds), strict=True):
            outcome_counts[f"{result.category}: {result.outcome}"] += 1
            if result.violation:
                failed_count += 1
                print(f"trial {seed} FAILED: {result.violation}; {result.overrides}", flush=True)
    for outcome, count in sorted(outcome_counts.items()):
        print(f"{count:5d} {outcome}")
    print(f"{options.trials} trials, of which {failed_count} failed")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main())
