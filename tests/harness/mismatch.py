"""A whole run on the mock, with a plant or a load outside the configured ranges."""

import math
import tempfile
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from unittest.mock import patch

from hil import api
from hil.config import Config, load_config
from hil.mock import ports
from hil.protocol.messages import Fault
from hil.safety.bounds import compute_holdable_range
from tests.harness.campaign_episode import compute_allowed_range
from tests.harness.population import sample_rig_config

_RUN_PERIODS = 120
_OBSERVATION_TICKS = 10_000  # after the run


class TrialResult(NamedTuple):
    category: str
    overrides: dict[str, Any]
    outcome: str
    violation: str | None


def _sample_factor(rng: Random) -> float:
    """A fifth of the samples are an endpoint. Two fifths lie where the lift may still accept the plant."""
    log_factor = rng.choice(
        (rng.choice((-1, 1)), *(rng.uniform(-1, 1) * scale for scale in (1, 1, 0.5, 0.5)))
    )
    return math.exp(log_factor * math.log(5))


def _sample_wrong_plant(rng: Random, config: Config) -> dict[str, Any]:
    """The reference steps between the ends of the holdable range."""
    (low, high), step_time = compute_holdable_range(config), _RUN_PERIODS / 3 * config.loop.period
    return {
        "mock.mass_factor": _sample_factor(rng),
        "mock.stiffness_factor": _sample_factor(rng),
        "task.start": rng.choice((low, high, rng.uniform(low, high))),
        "task.reference": f"steps:{high}@0,{low}@{step_time},{high}@{2 * step_time}",
    }


def _sample_push(rng: Random, config: Config) -> dict[str, Any]:
    """The push ends during the run, during the stop, or never."""
    limits, run_time = config.limits, _RUN_PERIODS * config.loop.period
    size = rng.choice((-1, 1)) * rng.choice((0.7, rng.uniform(0.1, 0.7))) * limits.force
    duration = rng.choice((1e6, rng.uniform(0, run_time), run_time + rng.uniform(0, 10)))
    midpoint = (limits.position_min + limits.position_max) / 2
    return {
        "mock.faults": f"shove@{rng.uniform(0.1, 0.5) * run_time:.3f}:size={size:.6g}:for={duration:.3f}",
        "mock.mass_factor": rng.uniform(*config.ranges.mass_factor),
        "mock.stiffness_factor": rng.uniform(*config.ranges.stiffness_factor),
        "task.start": midpoint,
        "task.reference": midpoint,
    }


def run_mismatch_trial(seed: int) -> TrialResult:
    """Consecutive seeds alternate between a wrong plant and a push, and cycle through three setups."""
    rng, (setup_index, is_push) = Random(seed), divmod(seed % 6, 2)
    policy, rig_name = (("best", "default"), ("pid", "default"), ("pid", "sampled"))[setup_index]
    if rig_name == "default":
        config = load_config(None, {"plant.lag": rng.choice((0.0, 0.02))})
    else:
        config = sample_rig_config(seed)
        config = load_config(config, {"rig.home_position": 0.05 * config.limits.travel})
    overrides = (_sample_push if is_push else _sample_wrong_plant)(rng, config)
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(ports, "VirtualPort", wraps=ports.VirtualPort) as port_spy,
    ):
        duration, run_directory = _RUN_PERIODS * config.loop.period, Path(directory, "run")
        record = api.run(
            policy,
            "mock",
            config,
            overrides,
            duration=duration,
            out=run_directory,
            fast=True,
            skip_check=True,
        )
    rig = port_spy.call_args.args[0]
    rig.advance_ticks(_OBSERVATION_TICKS)

    (allowed_min, allowed_max), motion = compute_allowed_range(config), rig.motion
    violation = None
    if not (allowed_min <= motion.min_position and motion.max_position <= allowed_max):
        violation = (
            f"moved from {motion.min_position:.4g} to {motion.max_position:.4g} m, "
            f"outside {allowed_min:.4g} to {allowed_max:.4g} m"
        )
    elif rig.status.fault >= Fault.ESTOP:
        violation = f"disabled the drive with {rig.status.fault.name}"
    outcome = "stopped by the lift" if "hil calibrate" in (record["cause"] or "") else record["rig"]["fault"]
    category = f"{'push' if is_push else 'wrong plant'}, {policy} on a {rig_name} rig"
    return TrialResult(category, overrides, outcome or "completed", violation)
