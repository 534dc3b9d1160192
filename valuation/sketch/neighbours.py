"""How alike neighbouring rows are. Folds dealt row by row understate the error when they are."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from valuation.compiled import Array, compiled, read_only
from valuation.kernel.features import FeatureMap
from valuation.sketch.part import Arrays, Chunk, stored

WATCHED = 32  # Dimensions, evenly spaced. Dependence that matters shows in some of any 32.
TAME = 3.0  # Values are cut off here, so that a few outliers cannot pose as a trend.
ALIKE = 0.2  # A correlation this high already makes the true variance 1.5 times the estimate.
SURE = 6.0  # Standard errors that the correlation must clear, as it is checked after every batch.
MIN_VARYING = 50  # Rows that differ from the rest. With fewer, two side by side look like a trend.
BLOCK_ROWS = 1_024  # Steps are compared with the spread within blocks, so that one change is not a trend.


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
        self._closed = np.zeros((2, len(picks)))  # Blocks, and the sum over them of (Σx)²/rows.
        self._open = np.zeros((2, len(picks)))  # The latest block's rows and Σx.
        self._last = np.empty((0, len(picks)), np.float32)

    def add(self, chunk: Chunk) -> None:
        if chunk.times is not None:
            return
        rows = read_only(chunk.rows, np.float32)
        for block in np.split(rows, range(BLOCK_ROWS - chunk.first_row % BLOCK_ROWS, len(rows), BLOCK_ROWS)):
            added, self._last = _sums(block, self._dimensions, self._limit, self._last)
            self._sums += added
            self._open += added[:2]
            if self._sums[0, 0] % BLOCK_ROWS == 0:
                self._closed, self._open = self._blocks(), np.zeros_like(self._open)

    def _blocks(self) -> NDArray[np.float64]:
        """Return `_closed` as it would be if the open block ended here."""
        rows, total = self._open
        return np.asarray(self._closed + np.array([rows > 0, total**2 / np.maximum(rows, 1)]))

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
        blocks, between = self._blocks()
        within = (self._sums[2] - between) / np.maximum(rows - blocks, 1)
        varying &= within > 1e-12 * second
        correlation = 1 - self._sums[6, varying] / (2 * steps * within[varying])
        return bool((correlation > max(ALIKE, SURE / np.sqrt(steps))).any())

    def absorb(self, other: Self) -> None:
        self._sums += other._sums
        self._closed += other._blocks()

    def dump(self) -> Arrays:
        return {"sums": self._sums, "closed": self._closed, "open": self._open, "last": self._last}

    def load(self, arrays: Arrays) -> None:
        self._sums = stored(arrays, "sums", np.float64, *self._sums.shape)
        self._closed = stored(arrays, "closed", np.float64, *self._closed.shape)
        self._open = stored(arrays, "open", np.float64, *self._open.shape)
        self._last = stored(arrays, "last", np.float32, None, len(self._dimensions))[-1:]


@compiled
def _sums(rows: Array, dimensions: Array, limit: float, last: Array) -> tuple[Array, Array]:
    """Return what one or more rows add to `Neighbours._sums`, and the last one's watched values."""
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
    sums = np.empty((7, len(dimensions)))
    for at in range(len(dimensions)):
        sums[0, at], sums[5, at] = len(rows), len(rows) - 1 + len(last)
        sums[1, at], sums[2, at], sums[3, at] = first[at], second[at], third[at]
        sums[4, at], sums[6, at] = fourth[at], steps[at]
    return sums, watched[-1:, : len(dimensions)].copy()
