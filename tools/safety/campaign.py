"""Run adversarial episodes against the firmware core: python -m tools.safety.campaign --help"""

import argparse
import sys
import time

from hil.config import load_config
from hil.errors import BadInput
from tests.harness.campaign import (
    build_campaign_parameters,
    format_campaign_report,
    group_seeds_by_violation,
    run_campaign,
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", help="the configuration of the host and the board: a name or a file")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--truth",
        action="append",
        default=[],
        metavar="RANGE=[LOW,HIGH]",
        help="sample the true plants from this range instead of the configured one: mass_factor=[1.5,1.5]",
    )
    parser.add_argument(
        "--filter", action="store_true", help="enable the host's safety filter; the guard must then not trip"
    )
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first episode's seed; each next one adds 1")
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error(f"--episodes must be at least 1, not {options.episodes}")
    try:
        config = load_config(options.config, options.set)
        true_ranges = load_config(config, [f"ranges.{override}" for override in options.truth]).ranges
        parameters = build_campaign_parameters(config, true_ranges, filter_enabled=options.filter)
        results_by_seed = run_campaign(parameters, range(options.seed, options.seed + options.episodes))
    except BadInput as error:
        parser.error(str(error))
    print(format_campaign_report(config, results_by_seed))
    print(f"{time.process_time():.0f} CPU seconds", file=sys.stderr)
    return 1 if group_seeds_by_violation(results_by_seed) else 0


if __name__ == "__main__":
    sys.exit(main())
