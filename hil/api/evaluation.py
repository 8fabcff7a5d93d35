"""`evaluate`."""

from hil.analysis.evaluation import simulate_run
from hil.config import ConfigSource, Overrides
from hil.config.loading import reject_unused_overrides
from hil.controllers.registry import ControllerSource
from hil.controllers.run_request import load_run_request
from hil.storage.files import OptionalPath
from hil.storage.run_format import RunRecord


def evaluate(
    policy: ControllerSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    reference: str | float | None = None,
    start: float | None = None,
    duration: float | None = None,
    out: OptionalPath = None,
) -> RunRecord:
    """Run a policy on the simulator, from rest and without a lift.

    Args:
        policy: An ONNX file, or `best`, `paper`, `pid` or `lqr`.
        config: A built-in configuration name, a YAML file or a `Config`. None selects the policy's own.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        reference: A position in m, a reference specification or a CSV file. None keeps `task.reference`.
        start: The initial position in m. None keeps `task.start`.
        duration: The length of the run in s. None keeps `task.duration`.
        out: A new or empty run directory. None creates one under runs/.

    Returns:
        The content of run.json; check its `outcome`.
    """
    reject_unused_overrides(overrides, ("mock.",), "on the simulator: use `hil run --port mock --fast`")
    request = load_run_request(policy, config, overrides, reference=reference, start=start, duration=duration)
    return simulate_run(request, out)
