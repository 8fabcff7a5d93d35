"""A campaign of seeded adversarial episodes against the firmware core, and its report."""

from collections import Counter
from collections.abc import Iterable

from hil.config import Config, load_config
from hil.config.rig import RangeSettings
from hil.safety.acceptance import require_safe_config
from hil.safety.bounds import compute_holdable_range
from tests.harness.campaign_episode import (
    AdversarialEpisode,
    CampaignParameters,
    EpisodeResult,
    compute_allowed_range,
)

_MAX_REPORTED_SEED_COUNT = 5


def build_campaign_parameters(
    config: Config, true_ranges: RangeSettings | None = None, *, filter_enabled: bool = False
) -> CampaignParameters:
    """The true plants are sampled from `true_ranges` or, if that is None, from `config.ranges`.

    Raises `BadInput` for a configuration that `hil` rejects.
    """
    config = load_config(config, {"safety.filter": filter_enabled})
    require_safe_config(config)
    return CampaignParameters(config, true_ranges or config.ranges, compute_holdable_range(config))


def run_campaign(parameters: CampaignParameters, seeds: Iterable[int]) -> dict[int, EpisodeResult]:
    return {seed: AdversarialEpisode(parameters, seed).run_episode() for seed in seeds}


def group_seeds_by_violation(results_by_seed: dict[int, EpisodeResult]) -> dict[str, list[int]]:
    seeds_by_violation: dict[str, list[int]] = {}
    for seed, result in results_by_seed.items():
        for violation in result.violations:
            seeds_by_violation.setdefault(violation, []).append(seed)
    return seeds_by_violation


def format_campaign_report(config: Config, results_by_seed: dict[int, EpisodeResult]) -> str:
    results, (allowed_min, allowed_max) = results_by_seed.values(), compute_allowed_range(config)
    lines = [
        f"{len(results)} episodes",
        f"true position  {min(result.min_position for result in results):.5g} to "
        f"{max(result.max_position for result in results):.5g} m "
        f"(allowed: {allowed_min:g} to {allowed_max:g})",
        f"peak force     {max(result.peak_force for result in results):.6g} N",
        f"longest stop   {max(result.max_stop_duration for result in results):.0f} s",
        f"final states   {_format_counts(result.final_state.name for result in results)}",
        f"faults of runs {_format_counts(fault.name for result in results for fault in result.faults)}",
    ]
    for violation, seeds in group_seeds_by_violation(results_by_seed).items():
        lines.append(
            f"FAILED: {len(seeds)} {violation}; the first seeds are {seeds[:_MAX_REPORTED_SEED_COUNT]}"
        )
    return "\n".join(lines)


def _format_counts(names: Iterable[str]) -> str:
    return ", ".join(f"{occurrence_count} {name}" for name, occurrence_count in Counter(names).most_common())
