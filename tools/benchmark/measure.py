"""Time child processes and format the results.

A child's peak memory is at least its parent's, so this process imports no more than any `hil` run does.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from hil.storage.training_directory import read_history

_REPOSITORY_ROOT = Path(__file__).parents[2]
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchmarkOptions(NamedTuple):
    seed_count: int
    peer_timeout: float  # s that a peer may train
    minutes: float  # of each latency run


class BenchmarkResult(NamedTuple):
    """One line of the result table."""

    description: str
    value: str
    target: str = ""
    is_target_met: bool | None = None  # None if there is no target, or the measurement is inconclusive
    samples: Any = None


class ProcessResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


@contextmanager
def start_module(
    module_name: str, *arguments: object, variables: Mapping[str, str] | None = None, **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `python -m module_name`, and terminate it when the block exits.

    Args:
        module_name: The module to run.
        *arguments: Its command-line arguments.
        variables: Additional environment variables.
        **streams: `stdin`, `stdout` and `stderr`, as for `subprocess.Popen`.
    """
    command = [sys.executable, "-m", module_name, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(_REPOSITORY_ROOT), **(variables or {})}
    with subprocess.Popen(command, env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def run_module(
    module_name: str, *arguments: object, variables: Mapping[str, str] | None = None
) -> ProcessResult:
    """Run a module to completion and measure it. The arguments are those of `start_module`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with start_module(
            module_name, *arguments, variables=variables, stdout=stdout, stderr=stderr
        ) as process:
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
            elapsed_seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if wait_status:
            raise RuntimeError(f"{module_name} {arguments} failed:\n{stderr.read()[-3000:]}")
        peak_megabytes = resource_usage.ru_maxrss * _BYTES_PER_RSS_UNIT / 1e6
        return ProcessResult(elapsed_seconds, peak_megabytes, stdout.read())


def run_hil(*arguments: object, variables: Mapping[str, str] | None = None) -> ProcessResult:
    """Run and measure one `hil` command. The arguments are those of `start_module`."""
    return run_module("hil", *arguments, variables=variables)


def measure_rate(function: Callable[[], object], operations_per_call: int) -> float:
    """Return the operations per second of `function`: the median of five intervals, after a warm-up call."""
    function()
    rates = []
    for _ in range(5):
        start_time, call_count = time.perf_counter(), 0
        while (elapsed_seconds := time.perf_counter() - start_time) < 0.4:
            function()
            call_count += 1
        rates.append(call_count * operations_per_call / elapsed_seconds)
    return median(rates)


def format_overrides(overrides: Mapping[str, object]) -> list[str]:
    """Return `overrides` as `--set` arguments."""
    return [argument for key, value in overrides.items() for argument in ("--set", f"{key}={value}")]


def read_history_rows(training_directory: str) -> list[dict[str, float]]:
    """Return the rows of history.csv."""
    columns = read_history(Path(training_directory))
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def format_durations(durations: Sequence[float]) -> str:
    """Format the median and range of `durations`, in s. A run that timed out has an infinite duration."""
    sample_count, timeout_count = len(durations), sum(map(math.isinf, durations))
    count_text = (
        f"{sample_count - timeout_count} of {sample_count}" if timeout_count else f"n = {sample_count}"
    )
    range_text = f"{_format_duration(min(durations))} to {_format_duration(max(durations))}"
    return f"{_format_duration(median(durations))} ({range_text}, {count_text})"


def _format_duration(seconds: float) -> str:
    return "never" if math.isinf(seconds) else f"{seconds:.3g} s"


def check_duration(description: str, durations: Sequence[float], max_duration: float) -> BenchmarkResult:
    """Compare the median of `durations` with `max_duration`, both in s."""
    is_target_met = median(durations) <= max_duration
    return BenchmarkResult(
        description, format_durations(durations), f"at most {max_duration:g} s", is_target_met, durations
    )


def check_speedup(description: str, speedup: float, min_speedup: float | None = None) -> BenchmarkResult:
    """Report the ratio `speedup`, and compare it with `min_speedup` if there is one."""
    if min_speedup is None:
        return BenchmarkResult(description, f"{speedup:.3g} times")
    return BenchmarkResult(
        description, f"{speedup:.3g} times", f"{min_speedup:g} times", speedup >= min_speedup
    )
