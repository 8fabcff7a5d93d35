"""Recordings of known plants, from an integrator that is independent of the package's."""

import math

import numpy as np


def simulate_response(
    u, sample_rate, mass, damping, stiffness, coulomb=0.0, offset=0.0, delay=0.0, x=0.0, substep_count=20
):
    """Return the position at each sample of the zero-order-held force `u`, from rest at `x`.

    The plant's parameters are in SI, and each sample period is integrated in `substep_count` steps.
    """
    dt, v, positions = 1 / sample_rate / substep_count, 0.0, []
    delayed_indices = (np.arange(len(u) * substep_count) - round(delay / dt)).clip(0)
    for force in np.repeat(u, substep_count)[delayed_indices].tolist():
        positions.append(x)
        frictionless_v = v + dt * (force - offset - stiffness * (x + v * dt / 2) - damping * v) / mass
        next_v = math.copysign(max(abs(frictionless_v) - dt * coulomb / mass, 0.0), frictionless_v)
        x, v = x + dt * (v + next_v) / 2, next_v
    return np.array(positions[::substep_count])


def generate_random_steps(row_count, rows_per_step, seed=0):
    """Return a piecewise constant signal with levels uniform in [-1, 1]."""
    levels = np.random.default_rng(seed).uniform(-1, 1, row_count // rows_per_step + 1)
    return np.repeat(levels, rows_per_step)[:row_count]


def write_table(path, header, *columns, separator=","):
    """Write `columns` below the line `header`, which is omitted if empty, and return `path`."""
    np.savetxt(path, np.column_stack(columns), "%.9g", separator, header=header, comments="")
    return path
