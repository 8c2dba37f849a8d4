"""How numba compiles this package's kernels."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], parallel: bool = False) -> Callable[..., Any]:
    # Not all of fastmath: NaN and infinity must reach the loss, where they stop the run.
    # With "nsz", LLVM reorders sums at each pass, and a cached kernel has had more than a new one.
    options: dict[str, Any] = {
        "parallel": parallel,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)
