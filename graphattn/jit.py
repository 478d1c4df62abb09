"""Numba for scalar loops. Import this module lazily: Numba takes a while to load."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first call, cached on disk when a folder is writable.

    Always serial: Numba's own threading loads a second OpenMP runtime and kills forked workers.
    """
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # Numba found no writable cache folder.
        return cast(Function, numba.njit(nogil=True)(function))
