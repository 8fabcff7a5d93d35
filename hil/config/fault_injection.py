"""Parse the faults to inject into the mock, written as NAME@SECONDS. docs/mock.md describes each."""

import math
import re
from typing import NamedTuple

from hil.config.section import MAX_MAGNITUDE

# In seconds; None marks a single event.
_DEFAULT_DURATIONS: dict[str, float | None] = {
    "lost": math.inf,
    "corrupt": math.inf,
    "delayed": math.inf,
    "pieces": math.inf,
    "banner": None,
    "deaf": 3.0,
    "unplug": 2.0,
    "reboot": None,
    "hang": None,
    "frozen": math.inf,
    "reversed": math.inf,
    "jump": None,
    "estop": 1.0,
    "limit": 1.0,
    "shove": 0.1,
}
FAULT_KINDS = tuple(_DEFAULT_DURATIONS)
_MIN_SIZES = {
    "lost": 1,
    "corrupt": 1,
    "delayed": 0,
    "pieces": 0.001,
    "jump": -MAX_MAGNITUDE,
    "shove": -MAX_MAGNITUDE,
}
_NUMBER_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_FAULT_PATTERN = re.compile(
    rf"(?P<kind>[a-z_-]+)(?:@(?:(?P<anchor>open|lift|run|stop)\+)?(?P<delay>{_NUMBER_PATTERN}))?"
    rf"(?P<options>(?::(?:size=[-+]?|for=){_NUMBER_PATTERN})*)"
)


class InjectedFault(NamedTuple):
    kind: str
    anchor: str  # open, lift, run or stop: the event from whose first occurrence `delay` is measured
    delay: float  # s
    duration: float  # s
    size: float | None  # None selects the default of `kind`

    def get_size(self, default: float) -> float:
        return default if self.size is None else self.size


def parse_injected_fault(specification: str) -> InjectedFault:
    """Parse `NAME[@[ANCHOR+]SECONDS][:size=X][:for=SECONDS]`, or raise `ValueError`."""
    match = _FAULT_PATTERN.fullmatch(specification.lower().replace(" ", ""))
    if match is None:
        raise ValueError(
            "expected NAME@SECONDS, for example estop@5, reboot@lift+1 or shove@2.5:size=20:for=0.1"
        )
    kind = match["kind"]
    if kind not in _DEFAULT_DURATIONS:
        raise ValueError(f"unknown fault '{kind}'; the faults are {', '.join(FAULT_KINDS)}")
    options = {key: float(value) for key, value in re.findall(r"(\w+)=([^:]+)", match["options"])}
    delay, size, default_duration = float(match["delay"] or 0), options.get("size"), _DEFAULT_DURATIONS[kind]
    if max(map(abs, (delay, *options.values()))) > MAX_MAGNITUDE:
        raise ValueError(f"SECONDS, `size` and `for` must not be above {MAX_MAGNITUDE:g} in magnitude")
    if size is not None and kind not in _MIN_SIZES:
        raise ValueError(f"{kind} has no size option")
    if size is not None and size < _MIN_SIZES[kind]:
        raise ValueError(f"the size of {kind} must be at least {_MIN_SIZES[kind]:g}, not {size:g}")
    if "for" in options and default_duration is None:
        raise ValueError(f"{kind} is a single event, so it has no `for` option")
    anchor = match["anchor"] or ("run" if match["delay"] else "open")
    return InjectedFault(kind, anchor, delay, options.get("for", default_duration or 0.0), size)
