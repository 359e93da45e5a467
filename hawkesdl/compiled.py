"""Loops that numba compiles. Only the modules that have such a loop import this, as numba is slow to load."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Sums may be reordered, which lets them use vector instructions. Infinities and NaNs keep their meaning.
_jit = partial(njit, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy", nogil=True)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call, and keep the machine code on disk if there is anywhere to write it."""
    try:
        return _jit(cache=True)(function)
    except RuntimeError:  # both the package and the home directory are read-only
        return _jit()(function)
