"""Which rows may have their phases computed in float32."""

import numpy as np
from numpy.typing import NDArray

# A float32 phase is off by about 1e-7 of its size. A row's length times the largest weight is about four
# standard deviations of its largest phases; up to this many radians, they are right to about 2e-5.
FLOAT32_RADIANS = 256.0


def longest_float32_row(weights: NDArray[np.float64]) -> float:
    """Return the length beyond which a row is projected in float64."""
    largest = float(np.abs(weights).max(initial=0))
    return FLOAT32_RADIANS / largest if largest else np.inf
