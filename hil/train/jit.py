"""Numba decorators that apply this package's options and preserve the function's static type."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit
from numba.extending import register_jitable


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point for Python callers. It is cached on disk and releases the GIL."""
    kernel: F = njit(cache=True, nogil=True, error_model="numpy")(function)
    return kernel


def register_subroutine[F: Callable[..., Any]](
    function: F, inline: bool = True, fastmath_flags: frozenset[str] = frozenset()
) -> F:
    """Let kernels call the plain Python `function`.

    It must not allocate: reference counting is disabled in it, because threads would contend for the counts.
    """
    register_jitable(forceinline=inline, fastmath=set(fastmath_flags), error_model="numpy", _nrt=False)(
        function
    )
    return function


def register_fastmath_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Register a subroutine whose sums may be reassociated and fused. NaN checks are preserved."""
    return register_subroutine(function, fastmath_flags=frozenset({"reassoc", "contract"}))


def compute_cache_key(modules: Iterable[ModuleType]) -> str:
    """Hash the source of `modules` and their numeric globals.

    Numba compiles globals as constants, and an imported one is not in the source of the module that uses it.
    """
    digest = hashlib.sha256()
    for module in modules:
        digest.update(Path(inspect.getfile(module)).read_bytes())
        constants = [(name, value) for name, value in vars(module).items() if isinstance(value, Number)]
        digest.update(repr(constants).encode())
    return digest.hexdigest()
