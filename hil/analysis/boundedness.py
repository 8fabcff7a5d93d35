"""Ultimate bounds of the open-loop plant under a bounded force: the ES-TD3 paper's Theorem 1."""

from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.control.linear import Matrix


class PlantBounds(TypedDict):
    """The bounds are on the norm of [x, v], in SI units. A plant that is not stable has none."""

    eigenvalues: list[list[float]]  # [real, imaginary]
    stable: bool
    lyapunov: list[list[float]] | None
    ultimate_bound: float | None
    lyapunov_bound: float | None
    exceeds_travel: bool
    kappa: NotRequired[float]
    alpha: NotRequired[float]


def compute_plant_bounds(config: Config) -> PlantBounds:
    from scipy.linalg import solve_continuous_lyapunov  # deferred: it would delay every pre-flight check

    plant, limits = config.plant, config.limits
    state_matrix = np.array([[0.0, 1.0], [-plant.stiffness / plant.mass, -plant.damping / plant.mass]])
    eigenvalues = np.linalg.eigvals(state_matrix).astype(complex)
    result: PlantBounds = {
        "eigenvalues": [[eigenvalue.real, eigenvalue.imag] for eigenvalue in eigenvalues.tolist()],
        "stable": False,
        "lyapunov": None,
        "ultimate_bound": None,
        "lyapunov_bound": None,
        "exceeds_travel": True,
    }
    decay_rate = -float(eigenvalues.real.max())
    if plant.stiffness <= 0 or plant.damping <= 0 or decay_rate <= 1e-12 * np.abs(eigenvalues).max():
        return result

    max_force = limits.force + abs(plant.load)
    lyapunov = solve_continuous_lyapunov(state_matrix.T, -np.eye(2))
    min_eigenvalue, max_eigenvalue = np.linalg.eigvalsh(lyapunov)
    # V decreases outside the ball of radius 2 |PB| u, so the state ends in the level set that contains it.
    ball_radius = 2 * np.linalg.norm(lyapunov[:, 1]) / plant.mass * max_force
    lyapunov_bound = float(ball_radius * np.sqrt(max_eigenvalue / min_eigenvalue))
    kappa, alpha = _compute_exponential_bound(state_matrix, eigenvalues, decay_rate)
    ultimate_bound = kappa * max_force / (plant.mass * alpha)
    return {
        **result,
        "stable": True,
        "lyapunov": lyapunov.tolist(),
        "kappa": kappa,
        "alpha": alpha,
        "ultimate_bound": ultimate_bound,
        "lyapunov_bound": lyapunov_bound,
        "exceeds_travel": min(ultimate_bound, lyapunov_bound)
        > min(-limits.position_min, limits.position_max),
    }


def _compute_exponential_bound(
    state_matrix: Matrix, eigenvalues: NDArray[Any], decay_rate: float
) -> tuple[float, float]:
    """Return kappa and alpha for which |exp(A t)| <= kappa exp(-alpha t)."""
    from scipy.linalg import expm

    kappa = float(np.linalg.cond(np.linalg.eig(state_matrix)[1]))
    # Near critical damping the eigenvectors become parallel and kappa diverges. Halving alpha bounds it.
    times = np.linspace(0.0, 40 / decay_rate, 801)[:, None, None]
    transitions = expm((state_matrix + np.eye(2) * decay_rate / 2) * times)
    half_rate_kappa = np.linalg.norm(transitions, 2, axis=(1, 2)).max()
    if abs(eigenvalues.imag).max() < decay_rate and 2 * half_rate_kappa < kappa:
        return float(half_rate_kappa), decay_rate / 2
    return kappa, decay_rate
