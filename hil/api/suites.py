"""`robustness`."""

import os
from collections.abc import Sequence

from hil.analysis.robustness import SuiteResult, run_suite
from hil.config import ConfigSource, Overrides
from hil.config.loading import reject_unused_overrides
from hil.controllers.registry import ControllerSource, load_controller
from hil.errors import BadInput


def robustness(
    policies: ControllerSource | Sequence[ControllerSource],
    config: ConfigSource | None = None,
    overrides: Overrides = (),
) -> SuiteResult:
    """Run the robustness suite for one policy, or for several on the same rig.

    Args:
        policies: One or more of: an ONNX file, `best`, `paper`, `pid` or `lqr`.
        config: A built-in configuration name, a YAML file or a `Config`. None selects the rig in the
            manifest of the first policy file, or else `default`.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.

    Returns:
        Each policy's metrics under `policies`. A single policy's metrics are top-level keys as well.
    """
    reject_unused_overrides(overrides, ("mock.",), "on the simulator: use `hil run --port mock --fast`")
    sources = [policies] if isinstance(policies, str | os.PathLike) else list(dict.fromkeys(policies))
    if not sources:
        raise BadInput("policies is empty: specify at least one policy for the suite")
    return run_suite([load_controller(source) for source in sources], config, overrides)
