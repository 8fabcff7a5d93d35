"""The training benchmarks."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean, median
from typing import Any

from tools.benchmark.measure import (
    BenchmarkOptions,
    BenchmarkResult,
    check_speedup,
    format_durations,
    format_overrides,
    read_history_rows,
    run_hil,
    run_module,
)

History = list[dict[str, float]]

RETURN_THRESHOLDS = (126_500, 128_800)  # return thresholds on the paper's task
PENDULUM_THRESHOLD, PENDULUM_WINDOW = -200, 10
BATCH_SIZE = 128

_SB3, _SBX = "stable_baselines3", "sbx"
_LIBRARY_NAMES = {_SB3: "Stable-Baselines3", _SBX: "SBX"}
_MIN_SPEEDUPS = (10, 2)  # one per return threshold
_STEPS_PER_FULL_GENERATION = 35 * 1300
_UPDATES_PER_STEP = 50


def _run_peer(benchmark_name: str, library: str, algorithm: str, *arguments: object) -> Any:
    """JAX's compilation cache is in this benchmark's working directory: only a peer's first run is cold."""
    cache_variables = {
        "JAX_COMPILATION_CACHE_DIR": str(Path("jax").absolute()),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    json_arguments = map(json.dumps, arguments)
    return run_module(
        "tools.benchmark.peers",
        benchmark_name,
        library,
        algorithm,
        *json_arguments,
        variables=cache_variables,
    ).json


def _run_training(
    config_name: str, seed: int, overrides: Mapping[str, object], **environment_variables: str
) -> tuple[float, History]:
    """Return the duration of the whole process in s, and the history."""
    arguments = ["train", "--config", config_name, "--seed", seed, *format_overrides(overrides), "--json"]
    process_result = run_hil(*arguments, variables=environment_variables)
    return process_result.seconds, read_history_rows(process_result.json["folder"])


def _find_threshold_crossing(rows: History, threshold: float, column: str) -> float:
    """Return `column` of the first row whose `centre_return` meets `threshold`, or infinity."""
    return next((row[column] for row in rows if row["centre_return"] >= threshold), math.inf)


def measure_time_to_return(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the time to each return threshold on the paper's task."""
    seeds = range(options.seed_count)
    histories = [_run_training("paper-fast", seed, {})[1] for seed in seeds]
    hil_durations = [
        [_find_threshold_crossing(rows, threshold, "seconds") for rows in histories]
        for threshold in RETURN_THRESHOLDS
    ]
    for threshold, durations in zip(RETURN_THRESHOLDS, hil_durations, strict=True):
        yield BenchmarkResult(
            f"to {threshold:,}: hil, paper-fast", format_durations(durations), samples=durations
        )

    def measure_process_duration(seed: int, **environment_variables: str) -> float:
        generation_count = _find_threshold_crossing(histories[seed], RETURN_THRESHOLDS[0], "iteration")
        if math.isinf(generation_count):
            return math.inf
        overrides = {"train.generations": int(generation_count)}
        return _run_training("paper-fast", seed, overrides, **environment_variables)[0]

    cold_duration = measure_process_duration(0, NUMBA_CACHE_DIR=str(Path("numba").absolute()))
    warm_durations = [measure_process_duration(seed) for seed in seeds]
    yield BenchmarkResult(
        f"whole process to {RETURN_THRESHOLDS[0]:,}: hil",
        _format_process_durations(cold_duration, warm_durations),
    )

    # The timeout is a lower bound on the duration of a peer that timed out.
    min_peer_durations = [options.peer_timeout] * len(RETURN_THRESHOLDS)
    for library, is_tuned in ((_SBX, True), (_SB3, True), (_SBX, False)):
        peer_name = f"{_LIBRARY_NAMES[library]} TD3, {'tuned' if is_tuned else 'usual settings'}"
        peer_results = [
            _run_peer("returns", library, "td3", is_tuned, seed, options.peer_timeout) for seed in seeds
        ]
        for index, threshold in enumerate(RETURN_THRESHOLDS):
            durations = [peer_result["marks"][index] for peer_result in peer_results]
            min_peer_durations[index] = min(min_peer_durations[index], median(durations))
            yield BenchmarkResult(
                f"to {threshold:,}: {peer_name}", format_durations(durations), samples=durations
            )
        cold_duration, *warm_durations = (peer_result["whole"] for peer_result in peer_results)
        yield BenchmarkResult(
            f"whole process to {RETURN_THRESHOLDS[0]:,}: {peer_name}",
            _format_process_durations(cold_duration, warm_durations),
        )
    for threshold, durations, peer_duration, min_speedup in zip(
        RETURN_THRESHOLDS, hil_durations, min_peer_durations, _MIN_SPEEDUPS, strict=True
    ):
        speedup = peer_duration / median(durations)
        yield check_speedup(f"to {threshold:,}: hil against the fastest peer", speedup, min_speedup)


def _format_process_durations(cold_duration: float, warm_durations: list[float]) -> str:
    return f"cold {cold_duration:.3g} s" + (
        f", warm {format_durations(warm_durations)}" if warm_durations else ""
    )


def measure_generation_time(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure one generation of `paper` against its forward passes in torch."""
    baseline_duration = run_module("tools.benchmark.matrix_products").json
    yield BenchmarkResult("forward passes alone, as batched torch products", f"{baseline_duration:.3g} s")
    for seed in range(options.seed_count):
        rows = _run_training("paper", seed, {"train.stop_at_threshold": False})[1]
        durations = _compute_full_generation_durations(rows)
        if len(durations) >= 100:
            break
    else:
        yield BenchmarkResult(
            "a whole generation", "no seed had 100 generations with 90 % of the steps", is_target_met=False
        )
        return
    mean_duration = fmean(durations)
    yield BenchmarkResult(
        f"a whole generation of paper, seed {seed}", f"{mean_duration:.3g} s (mean of {len(durations)})"
    )
    yield check_speedup("hil against the products", baseline_duration / mean_duration, 3)
    slowdown = median(durations[-50:]) / median(durations[:50])
    yield BenchmarkResult(
        "last 50 generations over the first 50",
        f"{slowdown:.2f}",
        "no slow-down",
        slowdown <= 1.05,
        durations,
    )


def _compute_full_generation_durations(rows: History) -> list[float]:
    """Crashes shorten a generation, which would bias the result: extrapolate each to the full step count."""
    durations = []
    for previous_row, row in pairwise(rows):
        step_fraction = (row["steps"] - previous_row["steps"]) / _STEPS_PER_FULL_GENERATION
        if step_fraction >= 0.9:
            durations.append((row["seconds"] - previous_row["seconds"]) / step_fraction)
    return durations


def _measure_update_rate(algorithm: str, widths: list[int]) -> float:
    """Return the updates per second of `hil train`, with enough updates per step to dominate the time."""
    overrides = {
        "train.algo": algorithm,
        "train.hidden": widths,
        "train.critic_hidden": widths,
        "train.separate_paths": False,
        "train.batch": BATCH_SIZE,
        "train.updates_per_step": _UPDATES_PER_STEP,
        "train.episode_seconds": 2,
        "train.steps": 12_800 // widths[0],
    }
    last_row = _run_training("paper", 0, overrides)[1][-1]
    return last_row["steps"] * _UPDATES_PER_STEP / last_row["seconds"]


def measure_update_rates(_: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the gradient updates per second."""
    for algorithm, widths in product(("td3", "sac"), ([64, 64], [400, 300])):
        label = f"{algorithm.upper()} {widths[0]}-{widths[1]}"
        hil_rate = _measure_update_rate(algorithm, widths)
        sb3_rate, sbx_rate = (_run_peer("updates", library, algorithm, widths) for library in (_SB3, _SBX))
        yield BenchmarkResult(
            f"{label}, per second",
            f"hil {hil_rate:,.0f}, {_LIBRARY_NAMES[_SB3]} {sb3_rate:,.0f}, SBX {sbx_rate:,.0f}",
        )
        yield check_speedup(f"{label} against {_LIBRARY_NAMES[_SB3]}", hil_rate / sb3_rate, 2)
        yield check_speedup(f"{label} against SBX", hil_rate / sbx_rate)


def measure_pendulum_time(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Measure the time to solve Pendulum-v1."""
    seeds = range(options.seed_count)
    threshold_arguments = format_overrides(
        {"train.threshold": PENDULUM_THRESHOLD, "train.window": PENDULUM_WINDOW}
    )
    for algorithm in ("sac", "td3"):
        arguments = ["train", "--env", "Pendulum-v1", "--algo", algorithm, *threshold_arguments, "--json"]
        hil_durations = [
            run_hil(*arguments, "--seed", seed).json["reached_seconds"] or math.inf for seed in seeds
        ]
        yield BenchmarkResult(
            f"{algorithm.upper()}: hil", format_durations(hil_durations), samples=hil_durations
        )
        for library, is_tuned in ((_SB3, False), (_SBX, False), (_SBX, True)):
            peer_name = f"{_LIBRARY_NAMES[library]}, {'small networks' if is_tuned else 'zoo settings'}"
            durations = [
                _run_peer("pendulum", library, algorithm, is_tuned, seed, options.peer_timeout)
                for seed in seeds
            ]
            yield BenchmarkResult(
                f"{algorithm.upper()}: {peer_name}", format_durations(durations), samples=durations
            )
            speedup = min(median(durations), options.peer_timeout) / median(hil_durations)
            min_speedup = 2 if library == _SB3 else None
            yield check_speedup(f"{algorithm.upper()}: hil against {peer_name}", speedup, min_speedup)
