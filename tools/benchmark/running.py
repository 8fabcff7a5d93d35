"""Benchmarks of running a policy: latency, jitter, resource use and virtual time."""

import json
import os
import pty
import subprocess
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from hil.storage.run_format import LOG_FILE, TRANSIT_FILE
from hil.storage.training_directory import HISTORY_FILE
from tools.benchmark.measure import (
    BenchmarkOptions,
    BenchmarkResult,
    check_duration,
    format_overrides,
    run_hil,
    start_module,
)

_REPEAT_COUNT = 5
_NULL_STREAMS = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _wait_until(is_ready: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
    while not is_ready():
        if process.poll() is not None:
            raise RuntimeError(f"{process.args!r} exited early, with code {process.returncode}")
        time.sleep(0.005)


def _wait_for_first_row(csv_path: Path, process: subprocess.Popen[bytes]) -> None:
    _wait_until(lambda: csv_path.exists() and csv_path.read_bytes().count(b"\n") > 1, process)


@contextmanager
def _start_serial_mock(*arguments: str) -> Iterator[Path]:
    """Yield the port of a mock in another process, so that its CPU time is not counted as the host's."""
    port_path = Path(f"port-{time.monotonic_ns()}").absolute()
    with start_module("hil", "mock", "--link", port_path, *arguments, **_NULL_STREAMS) as mock_process:
        _wait_until(port_path.exists, mock_process)
        yield port_path


@contextmanager
def _start_background_training() -> Iterator[None]:
    training_directory = Path(f"load-{time.monotonic_ns()}")
    set_arguments = format_overrides({"train.generations": 10**8, "train.stop_at_threshold": False})
    arguments = ["train", "--config", "paper", "--out", training_directory, *set_arguments]
    with start_module("hil", *arguments, **_NULL_STREAMS) as training_process:
        _wait_for_first_row(training_directory / HISTORY_FILE, training_process)
        yield
        if training_process.poll() is not None:
            raise RuntimeError(
                f"the background training exited early, with code {training_process.returncode}"
            )


_CPU_LOADS = {"without training": nullcontext, "while training": _start_background_training}


def _run_best_policy(port: Path, duration: float) -> Any:
    return run_hil("run", "--policy", "best", "--port", port, "--duration", duration, "--json").json


def measure_latency(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    for load_name, start_load in _CPU_LOADS.items():
        with start_load(), _start_serial_mock() as port:
            psutil.cpu_percent()
            record = _run_best_policy(port, 60 * options.minutes)
            load_description = f"{load_name}, cores {psutil.cpu_percent():.0f} % busy"
        load_description += f", {'with' if record['real_time_priority'] else 'without'} real-time priority"
        metrics = record["metrics"]
        median_ms, p99_ms, max_ms = (
            1000 * metrics[f"latency_{statistic}"] for statistic in ("median", "p99", "max")
        )
        yield BenchmarkResult(
            f"sample to force, 99th percentile, {load_description}",
            f"{p99_ms:.2f} ms (median {median_ms:.2f}, worst {max_ms:.2f})",
            "at most 1 ms",
            p99_ms <= 1,
        )
        late_tick_count = metrics["late_ticks"]
        # A shorter run can miss the target, but not meet it.
        is_target_met = False if late_tick_count else options.minutes >= 10 or None
        yield BenchmarkResult(
            f"late ticks, {load_name}",
            f"{late_tick_count} of {record['ticks']}",
            "none in 10 minutes",
            is_target_met,
        )


def measure_jitter(_: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """The board applies the force on its own clock, so host load can affect it only through a late tick."""
    with (
        _start_background_training(),
        start_module("tools.board.budget", "--json", stdout=subprocess.PIPE) as budget_process,
        _start_serial_mock("--board", "uno") as port,
    ):
        record = _run_best_policy(port, 30)
        jitter_us = json.loads(budget_process.communicate()[0])["output_jitter_us"]
    late_tick_count = record["metrics"]["late_ticks"]
    yield BenchmarkResult(
        "emulated Uno, while training",
        f"{jitter_us:.1f} us; {late_tick_count} of {record['ticks']} ticks late in real time",
        "at most 50 us",
        jitter_us <= 50 and not late_tick_count,
    )


def _drain_terminal(master_fd: int) -> None:
    with suppress(OSError):
        while os.read(master_fd, 1 << 16):
            pass


@contextmanager
def _run_in_terminal(port: Path | str, duration: float) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """Start `hil run` with its live view, and yield the process and its run directory."""
    run_directory = Path(f"run-{time.monotonic_ns()}")
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (35, 110))
    threading.Thread(target=_drain_terminal, args=[master_fd], daemon=True).start()
    arguments = ["run", "--policy", "best", "--port", port, "--duration", duration, "--out", run_directory]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
    try:
        with start_module("hil", *arguments, variables={"TERM": "xterm-256color"}, **streams) as run_process:
            yield run_process, run_directory
    finally:
        os.close(slave_fd)


def measure_footprint(_: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    yield check_duration("hil --help", [run_hil("--help").seconds for _ in range(3 * _REPEAT_COUNT)], 0.2)
    startup_times = [_measure_time_to_lift() for _ in range(_REPEAT_COUNT)]
    yield check_duration("from the command to the first step of the lift", startup_times, 1)
    with _start_serial_mock() as serial_port:
        for description, port in (("on a serial port", serial_port), ("with an in-process mock", "mock")):
            with _run_in_terminal(port, 60) as (run_process, run_directory):
                _wait_for_first_row(run_directory / LOG_FILE, run_process)
                process_monitor = psutil.Process(run_process.pid)
                cpu_percent = process_monitor.cpu_percent(interval=30)
                rss_megabytes = process_monitor.memory_info().rss / 1e6
            yield BenchmarkResult(
                f"hil run with the live view, {description}",
                f"{cpu_percent:.1f} % of a core, {rss_megabytes:.0f} MB",
                "at most 2 % and 150 MB",
                cpu_percent <= 2 and rss_megabytes <= 150,
            )


def _measure_time_to_lift() -> float:
    start_time = time.perf_counter()
    with _run_in_terminal("mock", 1) as (run_process, run_directory):
        _wait_for_first_row(run_directory / TRANSIT_FILE, run_process)
        elapsed_seconds = time.perf_counter() - start_time
        run_process.kill()  # the mock runs in that process, so there is no rig to park
    return elapsed_seconds


def measure_virtual_time(_: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    for description, max_duration, arguments in (
        ("130 s on the mock in virtual time", 1.5, ["run", "--port", "mock", "--fast"]),
        ("the robustness suite", 10, ["eval", "--suite", "robustness"]),
    ):
        durations = [run_hil(*arguments, "--policy", "best").seconds for _ in range(_REPEAT_COUNT)]
        yield check_duration(description, durations, max_duration)
