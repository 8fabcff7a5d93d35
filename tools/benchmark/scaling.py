"""The cost of a tenfold workload. Each is large enough that start-up time does not hide the growth."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tools.benchmark.measure import (
    BenchmarkOptions,
    BenchmarkResult,
    ProcessResult,
    format_overrides,
    run_hil,
)

_MAX_COST_RATIO = 11


def _run_training(
    config_name: str, size_key: str, generation_count: int, workload_size: int
) -> ProcessResult:
    """Train with the setting `size_key` at `workload_size`. The result's time excludes start-up."""
    overrides = {
        size_key: workload_size,
        "train.generations": generation_count,
        "train.stop_at_threshold": False,
    }
    result = run_hil("train", "--config", config_name, *format_overrides(overrides), "--json")
    return result._replace(seconds=result.json["seconds"])


def _run_evaluation(tick_count: int) -> ProcessResult:
    return run_hil("eval", "--policy", "best", "--duration", tick_count / 10, "--out", f"log-{tick_count}")


def _run_report(tick_count: int) -> ProcessResult:
    return run_hil("report", f"log-{tick_count}", "--out", f"log-{tick_count}.html")


def _run_sweep(trial_count: int) -> ProcessResult:
    plan_path = Path(f"sweep-{trial_count}.yaml")
    plan_path.write_text(f"config: paper-fast\nseeds: {trial_count}\nset: {{train.generations: 50}}\n")
    return run_hil("sweep", plan_path, "--out", plan_path.stem)


def measure_scaling(_: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    for description, base_size, run_workload in (
        ("population of paper", 35, partial(_run_training, "paper", "train.population", 30)),
        (
            "seconds of an episode of paper-fast",
            130,
            partial(_run_training, "paper-fast", "train.episode_seconds", 100),
        ),
        ("rows of a log, written by hil eval", 36_000, _run_evaluation),
        ("rows of a log, read by hil report", 36_000, _run_report),
        ("trials of a sweep", 20, _run_sweep),
    ):
        base_result, scaled_result = run_workload(base_size), run_workload(10 * base_size)
        time_ratio = scaled_result.seconds / base_result.seconds
        memory_ratio = scaled_result.peak_megabytes / base_result.peak_megabytes
        yield BenchmarkResult(
            f"{description}: {base_size:,} to {10 * base_size:,}",
            f"time {time_ratio:.1f} times ({base_result.seconds:.3g} to {scaled_result.seconds:.3g} s), "
            f"memory {memory_ratio:.1f} times "
            f"({base_result.peak_megabytes:.0f} to {scaled_result.peak_megabytes:.0f} MB)",
            "about 10 times at most",
            max(time_ratio, memory_ratio) <= _MAX_COST_RATIO,
        )
