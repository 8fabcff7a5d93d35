"""The public functions, which the commands also call. Each is imported on first use, for a fast start-up."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULE_BY_FUNCTION = {
    "calibrate": "calibration",
    "check": "checking",
    "evaluate": "evaluation",
    "export": "training",
    "flash": "boards",
    "home": "running",
    "identify": "identification",
    "import_policy": "importing",
    "load_run": "reporting",
    "mock": "mocking",
    "ports": "boards",
    "replay": "replaying",
    "report": "reporting",
    "reset": "running",
    "robustness": "suites",
    "run": "running",
    "sweep": "sweeping",
    "train": "training",
}

if TYPE_CHECKING:
    from hil.api.boards import flash as flash
    from hil.api.boards import ports as ports
    from hil.api.calibration import calibrate as calibrate
    from hil.api.checking import check as check
    from hil.api.evaluation import evaluate as evaluate
    from hil.api.identification import identify as identify
    from hil.api.importing import import_policy as import_policy
    from hil.api.mocking import mock as mock
    from hil.api.replaying import replay as replay
    from hil.api.reporting import load_run as load_run
    from hil.api.reporting import report as report
    from hil.api.running import home as home
    from hil.api.running import reset as reset
    from hil.api.running import run as run
    from hil.api.suites import robustness as robustness
    from hil.api.sweeping import sweep as sweep
    from hil.api.training import export as export
    from hil.api.training import train as train
else:
    __all__ = list(_MODULE_BY_FUNCTION)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_FUNCTION:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_FUNCTION[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
