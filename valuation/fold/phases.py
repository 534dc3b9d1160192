"""The arithmetic that the fused engines share.

Phases are in half turns, so that reducing one is an exact subtraction. Sines and cosines are rounded to
multiples of 1/`UNIT` and summed as integers: what a row adds does not depend on the rows around it.
"""

import numpy as np
from numpy.typing import NDArray

GROUP_ROWS = 4_096  # The most that a group sums in 32 bits before the sum moves to float64.
UNIT = 524_000  # Just under 2³¹/GROUP_ROWS. Its rounding, at most 1e-6, is about that of a float32 phase.

# Adding this to a float32 leaves no bits for a fraction: the sum's low bits are the nearest integer.
ROUNDER = np.float32(1.5 * 2**23)

# Minimax fits on [−½, ½] in powers of r², times UNIT: r·SINE is sin(πr) to 6e-7, COSINE is cos(πr) to 6e-8.
SINE = tuple(np.float32(UNIT * c) for c in (3.14158202, -5.16714279, 2.541899, -0.554636114))
COSINE = tuple(np.float32(UNIT * c) for c in (1, -4.93479552, 4.05845134, -1.33209385, 0.220080628))

# A float32 phase is off by 1e-7 to 1e-6 of its size. A row's length times the largest weight is about four
# standard deviations of its largest phases; up to this many radians, none is off by more than about 1e-4.
FLOAT32_RADIANS = 256.0


def longest_float32_row(weights: NDArray[np.float64]) -> float:
    """Return the length beyond which a row is projected in float64."""
    return FLOAT32_RADIANS / (float(np.abs(weights).max(initial=0)) or 1.0)
