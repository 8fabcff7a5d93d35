"""Scalar helpers that Numba can compile."""


def clamp(value: float, low: float, high: float) -> float:
    """Limit `value` to [low, high]. NaN propagates."""
    return low if value < low else high if value > high else value
