"""Measure how far the true plant may exceed the configured ranges: python -m tools.safety.margins --help"""

import argparse
from collections.abc import Iterator

from hil.config import Config, load_config
from hil.safety.bounds import compute_uncertainty_bounds
from tests.harness.campaign import build_campaign_parameters, group_seeds_by_violation, run_campaign

_SCALE_FACTORS = (1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10)  # of a range's endpoint


def generate_sweeps(config: Config) -> Iterator[tuple[str, list[float]]]:
    """Yield each key of `ranges` with values that lie increasingly far outside its range."""
    for range_key in ("mass_factor", "stiffness_factor"):
        lower_bound, upper_bound = getattr(config.ranges, range_key)
        yield range_key, [upper_bound * factor for factor in _SCALE_FACTORS]
        yield range_key, [lower_bound / factor for factor in _SCALE_FACTORS]
    bounds = compute_uncertainty_bounds(config)
    for range_key, bound in (
        ("load", bounds.load),
        ("load", -bounds.load),
        ("lag", bounds.lag),
        ("coulomb", bounds.coulomb),
    ):
        yield range_key, [bound * factor for factor in _SCALE_FACTORS]


def find_first_failure(config: Config, range_key: str, values: list[float], episode_count: int) -> str:
    """Run a campaign with `range_key` fixed at each of `values` until one fails, and describe the result."""
    last_passing_value = "the end of the range"
    for value in values:
        true_ranges = config.ranges.model_copy(update={range_key: (value, value)})
        results_by_seed = run_campaign(build_campaign_parameters(config, true_ranges), range(episode_count))
        seeds_by_violation = group_seeds_by_violation(results_by_seed)
        seeds_by_violation.pop("reported a model mismatch", None)  # the episode continues regardless
        if seeds_by_violation:
            summary = ", ".join(
                f"{len(seeds)} {violation}" for violation, seeds in seeds_by_violation.items()
            )
            return f"passes up to {last_passing_value}; at {value:.3g}: {summary}"
        last_passing_value = f"{value:.3g}"
    return f"passes up to {last_passing_value}, the last value tested"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", help="the configuration of the host and the board: a name or a file")
    parser.add_argument("--episodes", type=int, default=500, help="the number of episodes per value")
    options = parser.parse_args()
    config = load_config(options.config)
    for range_key, values in generate_sweeps(config):
        print(f"{range_key}: {find_first_failure(config, range_key, values, options.episodes)}", flush=True)


if __name__ == "__main__":
    main()
