"""`check`."""

from hil.analysis.stability_check import CheckResult, check_controller
from hil.config import ConfigSource, Overrides
from hil.controllers.registry import ControllerSource
from hil.controllers.run_request import load_run_request


def check(
    policy: ControllerSource, config: ConfigSource | None = None, overrides: Overrides = ()
) -> CheckResult:
    """Analyze a policy's stability and margins over the reference range, and simulate a dry run.

    Args:
        policy: An ONNX file, or `best`, `paper`, `pid` or `lqr`.
        config: A built-in configuration name, a YAML file or a `Config`. None selects the policy's own.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.

    Returns:
        The analysis; check `passed`, `failures` and `warnings`.
    """
    return check_controller(load_run_request(policy, config, overrides))
