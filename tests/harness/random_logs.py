"""Logs of random plants, in the units, layouts and timings that instruments produce."""

import math
from typing import NamedTuple

import numpy as np

from tests.harness.synthetic_logs import generate_random_steps, simulate_response

OVERSAMPLING = 8
# Each heading with the number of its units per SI unit. The last ones of each cannot be converted.
TIME_HEADINGS = [
    *[
        ("t", 1),
        ("Time (s)", 1),
        ("Time [msec]", 1e3),
        ("millis", 1e3),
        ("time_us", 1e6),
        ("t / min", 1 / 60),
    ],
    *[
        ("TIME (MS)", 1e3),
        ("elapsedMillis", 1e3),
        ("Zeit in ms", 1e3),
        ("Timestamp", 1e3),
        ("time (ticks)", 256),
    ],
]
FORCE_HEADINGS = [
    *[("u", 1), ("Force (N)", 1), ("Force (lbf)", 1 / 4.448222), ("force_mN", 1e3), ("F [kN]", 1e-3)],
    *[
        ("Force, Ch A (gf) Run #1", 1 / 9.80665e-3),
        ("Kraft (cN)", 100),
        ("Force (kg)", 1 / 9.81),
        ("motor", 37),
    ],
]
POSITION_HEADINGS = [
    *[
        ("x", 1),
        ("Position (m)", 1),
        ("Position (mm) Run #1", 1e3),
        ("pos_cm", 100),
        ("x (inch)", 1 / 0.0254),
    ],
    *[("Displacement [µm]", 1e6), ("Latest: Position (ft)", 1 / 0.3048), ("counts", 5e4), ("x (blips)", 300)],
]
TIMINGS = (
    "exact",
    "rounded",
    "dropped",
    "gaps",
    "restart",
    "received",
    "batched",
    "irregular",
    "unix",
    "clock",
)
SPARE_NAMES = ("Velocity (m/s)", "acc", "filtered", "frame", "Temperature", "aux", "note")


class RandomLog(NamedTuple):
    text: str
    expected: dict  # the true values of the result's keys
    description: str


def generate_random_log(seed):
    generator = np.random.default_rng(seed)

    def choose(options):
        return options[generator.integers(len(options))]

    mass, frequency = np.exp(generator.uniform(np.log([0.1, 2]), np.log([10, 30])))
    is_forced, timing, row_count = (
        generator.random() < 0.7,
        choose(TIMINGS),
        int(generator.integers(300, 600)),
    )
    damping_ratio = generator.uniform(0.02, 0.5 if is_forced else 0.06)
    rate = round(frequency / math.tau * generator.uniform(15, 50), 1)
    plant = {"mass": mass, "damping": 2 * damping_ratio * mass * frequency, "stiffness": mass * frequency**2}
    u = (
        generate_random_steps(row_count, generator.integers(5, 25), seed)
        * 0.05
        * plant["stiffness"]
        * is_forced
    )
    rows, fine_indices, stamps = _sample_rows(generator, timing, row_count, rate)
    # A loop that runs irregularly also changes the force irregularly.
    edges = fine_indices if timing == "irregular" else np.arange(row_count) * OVERSAMPLING
    fine_u = u[edges[1:].searchsorted(np.arange(row_count * OVERSAMPLING), side="right")]
    fine_x = simulate_response(fine_u, rate * OVERSAMPLING, **plant, x=0.1 * (not is_forced), substep_count=2)
    x = fine_x[fine_indices] + generator.normal(0, choose([1e-5, 1e-4, 5e-4]), len(rows))

    time_heading, force_heading, position_heading = map(
        choose, (TIME_HEADINGS, FORCE_HEADINGS, POSITION_HEADINGS)
    )
    has_header = generator.random() < 0.8
    if not has_header:
        time_heading, force_heading, position_heading = (
            choose([("t", 1), ("t", 1), ("t", 1e3)]),
            ("u", 1),
            ("x", 1),
        )
    columns = {time_heading[0]: [f"{stamp * time_heading[1]:.15g}" for stamp in stamps]}
    if timing == "clock":
        columns = {"time": [_format_clock_time(stamp + 86_400 - 0.5 * stamps[-1]) for stamp in stamps]}
    elif timing == "unix":
        columns = {time_heading[0]: [f"{(stamp + 1.8e9) * time_heading[1]:.17g}" for stamp in stamps]}
    if is_forced:
        columns[force_heading[0]] = u[rows] * force_heading[1]
    columns[position_heading[0]] = x * position_heading[1]
    for name in generator.permutation(SPARE_NAMES)[: generator.integers(3 if has_header else 2)]:
        columns[name] = _generate_spare_column(generator, name, x, rate)

    names = list(generator.permutation(list(columns))) if has_header else list(columns)
    separator, decimal_mark = choose([(",", "."), ("\t", "."), (";", ","), ("\t", ",")])
    cells = [[cell if isinstance(cell, str) else f"{cell:.7g}" for cell in columns[name]] for name in names]
    lines = [separator.join(row).replace(".", decimal_mark) for row in zip(*cells, strict=True)]
    header = separator.join(f'"{name}"' for name in names)
    expected = {"natural_frequency": frequency, "damping_ratio": damping_ratio}
    expected |= {"mass": mass, "stiffness": plant["stiffness"]} if is_forced else {"mass": None}
    return RandomLog(
        "\n".join([header] * has_header + lines),
        expected,
        f"{timing}, {rate} Hz, header {has_header}: {header}",
    )


def _sample_rows(generator, timing, row_count, rate):
    """Return each row's index, its index in the oversampled motion, and its time stamp."""
    rows = np.arange(row_count)
    if timing == "dropped":
        rows = rows[generator.random(row_count) > generator.choice([0.003, 0.03, 0.15])]
    elif timing == "gaps":
        starts, lengths = generator.integers(row_count, size=4), generator.integers(2, 40, size=4)
        rows = np.setdiff1d(
            rows, np.concatenate([np.arange(*ends) for ends in zip(starts, starts + lengths, strict=True)])
        )
    fine_indices = rows * OVERSAMPLING
    if timing == "irregular":
        fine_indices += generator.integers(OVERSAMPLING - 2, size=row_count)
    stamps = fine_indices / OVERSAMPLING / rate
    if timing == "rounded":
        stamps = stamps.round(math.ceil(math.log10(rate)) - generator.integers(2))
    elif timing == "restart":
        stamps[generator.integers(5, 60) :] -= generator.uniform(2, 5) / rate
    elif timing == "received":
        stamps = np.maximum.accumulate(
            stamps + generator.exponential(generator.uniform(0.1, 1) / rate, row_count)
        )
    elif timing == "batched":
        batch_period = generator.uniform(1.2, 6) / rate
        stamps = np.ceil(stamps / batch_period) * batch_period
    return rows, fine_indices, stamps


def _generate_spare_column(generator, name, x, rate):
    velocity = np.gradient(x) * rate
    return {
        "Velocity (m/s)": velocity,
        "acc": np.gradient(velocity) * rate,
        "filtered": np.convolve(x, np.full(4, 0.25))[: len(x)],
        "frame": np.arange(len(x)),
        "Temperature": 20 + generator.normal(0, 0.02, len(x)).cumsum(),
        "aux": generator.normal(size=len(x)),
        "note": ["ok"] * len(x),
    }[name]


def _format_clock_time(seconds):
    minutes, microseconds = divmod(round(seconds * 1e6), 60_000_000)
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}:{microseconds / 1e6:09.6f}"
