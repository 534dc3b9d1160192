"""How alike neighbouring rows are. Folds dealt row by row understate the error when they are."""

from typing import Self

import numpy as np

from valuation.compiled import Array, compiled, read_only
from valuation.kernel.features import FeatureMap
from valuation.sketch.part import Arrays, Chunk, stored

WATCHED = 32  # Dimensions, evenly spaced. Dependence that matters shows in some of any 32.
TAME = 3.0  # Values are cut off here, so that a few outliers cannot pose as a trend.
ALIKE = 0.2  # A correlation this high already makes the true variance 1.5 times the estimate.
SURE = 6.0  # Standard errors that the correlation must clear, as it is checked after every batch.
MIN_VARYING = 50  # Rows that differ from the rest. With fewer, two side by side look like a trend.


class Neighbours:
    """Power sums of some dimensions, and the sum of squared steps between consecutive rows."""

    def __init__(self, features: FeatureMap):
        schema = features.schema
        starts = [span.start for span in schema.spans]
        candidates = starts if len(starts) >= WATCHED else range(schema.width)
        picks = np.linspace(0, len(candidates) - 1, min(WATCHED, len(candidates))).round().astype(int)
        self._dimensions = np.array(candidates)[picks]
        self._limit = np.float32(
            TAME * max(1.0, *features.calibration.bandwidths) if schema.clip > 1e3 else TAME
        )
        self._sums = np.zeros((7, len(picks)))  # Rows, Σx, Σx², Σx³, Σx⁴, steps, Σstep².
        self._last = np.empty((0, len(picks)), np.float32)

    def add(self, chunk: Chunk) -> None:
        if chunk.times is not None:
            return
        rows = read_only(chunk.rows, np.float32)
        self._last = _add(rows, self._dimensions, self._limit, self._last, self._sums)

    @property
    def alike(self) -> bool:
        """Whether, in some dimension, each row plainly resembles the one before (von Neumann's ratio)."""
        rows, steps = self._sums[0, 0], self._sums[5, 0]
        if steps < MIN_VARYING:
            return False
        mean, second, third, fourth = self._sums[1:5] / rows
        variance = second - mean**2
        tails = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        varying = (variance > 1e-3 * second) & (rows * variance**2 > MIN_VARYING * tails)
        correlation = 1 - self._sums[6, varying] / (2 * steps * variance[varying])
        return bool((correlation > max(ALIKE, SURE / np.sqrt(steps))).any())

    def absorb(self, other: Self) -> None:
        self._sums += other._sums

    def dump(self) -> Arrays:
        return {"sums": self._sums, "last": self._last}

    def load(self, arrays: Arrays) -> None:
        self._sums = stored(arrays, "sums", np.float64, *self._sums.shape)
        self._last = stored(arrays, "last", np.float32, None, len(self._dimensions))[-1:]


@compiled
def _add(rows: Array, dimensions: Array, limit: float, last: Array, sums: Array) -> Array:
    """Add at least one row to `sums`, and return the last one's watched values."""
    watched = np.zeros((len(rows) + 1, WATCHED), np.float32)  # A fixed width is one vector's work a row.
    for row in range(len(rows)):
        for at in range(len(dimensions)):
            watched[row + 1, at] = rows[row, np.uintp(dimensions[at])]
    for at in range(len(dimensions)):
        watched[0, at] = last[0, at] if len(last) else watched[1, at]
    first, second, third = np.zeros(WATCHED), np.zeros(WATCHED), np.zeros(WATCHED)
    fourth, steps = np.zeros(WATCHED), np.zeros(WATCHED)
    for row in range(len(rows)):
        for at in range(WATCHED):
            before = np.float64(min(max(watched[row, at], -limit), limit))
            value = np.float64(min(max(watched[row + 1, at], -limit), limit))
            first[at] += value
            second[at] += value**2
            third[at] += value**3
            fourth[at] += value**4
            steps[at] += (value - before) ** 2
    for at in range(len(dimensions)):
        added = (
            float(len(rows)),
            first[at],
            second[at],
            third[at],
            fourth[at],
            len(rows) - 1.0 + len(last),
            steps[at],
        )
        for kind, total in enumerate(added):
            sums[kind, at] += total
    return watched[-1:, : len(dimensions)].copy()
