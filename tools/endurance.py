"""Measure the tracking error and memory use over a long mock run, with a new reference every minute.

python tools/endurance.py [--policy best] [--hours 24]
"""

import argparse
import resource
import tempfile
import threading

import numpy as np

from hil import api
from hil.controllers.registry import load_controller
from hil.sim.scenarios import compute_working_range

STEP_INTERVAL, SETTLING_TIME = 60.0, 10.0  # s of virtual time
MEMORY_SAMPLE_INTERVAL = 30.0  # s of real time


def get_peak_rss_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux reports KiB


def record_peak_rss(rss_samples, stop_event):
    while not stop_event.wait(MEMORY_SAMPLE_INTERVAL):
        rss_samples.append(round(get_peak_rss_megabytes()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--policy", default="best")
    parser.add_argument("--hours", type=float, default=24.0)
    options = parser.parse_args()

    duration = options.hours * 3600
    position_range = compute_working_range(load_controller(options.policy).resolve_config())
    rng = np.random.default_rng(0)
    step_times = np.arange(0, duration, STEP_INTERVAL)
    reference = "steps:" + ",".join(f"{rng.uniform(*position_range):.5f}@{t}" for t in step_times)
    rss_samples, stop_event = [], threading.Event()
    threading.Thread(target=record_peak_rss, args=(rss_samples, stop_event), daemon=True).start()
    with tempfile.TemporaryDirectory() as run_directory:
        record = api.run(
            options.policy, "mock", reference=reference, duration=duration, fast=True, out=run_directory
        )
        stop_event.set()
        print(f"{record['outcome']} after {record['ticks']:,} ticks")
        print(
            f"peak memory, MB: {rss_samples} during the run, {get_peak_rss_megabytes():.0f} with its metrics"
        )
        log = api.load_run(run_directory)
    settled_rows = log[log["t"] % STEP_INTERVAL >= SETTLING_TIME]
    errors_mm = 1000 * (settled_rows["r"] - settled_rows["x"]).abs()
    print(
        f"error from {SETTLING_TIME:g} s after each step: "
        f"worst {errors_mm.max():.2f} mm, mean {errors_mm.mean():.3f} mm"
    )


if __name__ == "__main__":
    main()
