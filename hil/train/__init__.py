"""Policy training: the only package that imports torch and Numba."""
