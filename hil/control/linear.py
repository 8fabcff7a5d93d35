"""Discrete-time linear systems in NumPy. Importing SciPy would delay the start of every run."""

import math

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_TAYLOR_TERM_COUNT = 12
_DOUBLING_COUNT = 40


def compute_matrix_exponential(matrix: Matrix) -> Matrix:
    """By scaling and squaring of a Taylor series."""
    squaring_count = max(0, math.frexp(np.abs(matrix).sum())[1] + 1)
    result = identity = np.eye(len(matrix))
    for order in range(_TAYLOR_TERM_COUNT, 0, -1):
        result = identity + matrix @ result / (order * 2.0**squaring_count)
    return np.linalg.matrix_power(result, 2**squaring_count)


def discretize_zoh(mass: float, damping: float, stiffness: float, duration: float) -> tuple[Matrix, Matrix]:
    """Return A and B of the state [x, v] for a force held constant over `duration`."""
    augmented_matrix = np.array(
        [[0.0, 1.0, 0.0], [-stiffness / mass, -damping / mass, 1 / mass], [0.0, 0.0, 0.0]]
    )
    transition = compute_matrix_exponential(augmented_matrix * duration)
    return transition[:2, :2], transition[:2, 2]


def discretize_with_delay(
    mass: float, damping: float, stiffness: float, period: float, delay: float
) -> tuple[Matrix, Matrix]:
    """Return A and B of [x, v, previous force] when each force takes effect `delay` into its period."""
    a_before, b_before = discretize_zoh(mass, damping, stiffness, delay)
    a_after, b_after = discretize_zoh(mass, damping, stiffness, period - delay)
    state_matrix = np.zeros((3, 3))
    state_matrix[:2, :2], state_matrix[:2, 2] = a_after @ a_before, a_after @ b_before
    return state_matrix, np.append(b_after, 1.0)


def solve_dlqr(state_matrix: Matrix, input_matrix: Matrix, state_weights: Matrix) -> Matrix:
    """Return K of the u = -K s that minimizes the sum of s' diag(state_weights) s + u^2.

    Solves the Riccati equation with the structure-preserving doubling algorithm.
    """
    transition, gramian, cost = state_matrix, np.outer(input_matrix, input_matrix), np.diag(state_weights)
    for _ in range(_DOUBLING_COUNT):
        inverse = np.linalg.inv(np.eye(len(transition)) + gramian @ cost)
        transition, gramian, cost = (
            transition @ inverse @ transition,
            gramian + transition @ inverse @ gramian @ transition.T,
            cost + transition.T @ cost @ inverse @ transition,
        )
    gains: Matrix = input_matrix @ cost @ state_matrix / (1.0 + input_matrix @ cost @ input_matrix)
    return gains
