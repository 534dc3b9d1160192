"""How alike neighbouring rows are. Folds dealt row by row understate the error when they are."""

from typing import Self

import numpy as np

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
        rows = np.clip(chunk.rows.take(self._dimensions, 1), -self._limit, self._limit)
        steps = np.diff(np.concatenate([self._last, rows]), axis=0)
        squares, ones = rows * rows, np.ones(len(rows), np.float32)
        self._sums[0] += len(rows)
        self._sums[1:5] += [ones @ rows, ones @ squares, ones @ (squares * rows), ones @ (squares * squares)]
        self._sums[5] += len(steps)
        self._sums[6] += ones[: len(steps)] @ (steps * steps)
        self._last = rows[-1:].copy()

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
