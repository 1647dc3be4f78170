"""Array types, and the one way that kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with numba: cached between runs, and free of the GIL so that threads can share the work."""
    import numba

    fastmath = {"reassoc", "contract", "nsz", "nnan", "arcp"}
    compiler = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        return cast(_Function, compiler(cache=True)(function))
    except RuntimeError:
        # Neither the installation nor the user's home can be written to.
        return cast(_Function, compiler()(function))
