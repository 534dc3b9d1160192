"""How this package compiles a loop: once for each processor, cached on disk, and free of the GIL."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import DTypeLike, NDArray

Array = Any  # numba types each array when it compiles.
compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy")


def read_only(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return a contiguous, read-only view or copy, so that a loop is compiled for one kind of array alone."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
