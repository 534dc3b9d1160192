"""Centre, scale and clip many columns in one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuation.compiled import Array, compiled, inlined, read_only
from valuation.encoding.schema import Column

NATIVE_TYPES = (np.uint8, np.float32)  # Pixels and embeddings, which are too wide to copy to float64 first.


class Block:
    """Some columns, and the spans that they take in an encoded row, in ascending order."""

    def __init__(self, columns: Sequence[Column], spans: Sequence[slice], clip: float):
        self._places = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        self._centres = np.concatenate([np.full(each.width, each.centre, np.float64) for each in columns])
        self._scales = np.concatenate([np.full(each.width, each.scale, np.float64) for each in columns])
        self._clip = float(clip)

    def write(self, values: NDArray[Any], rows: NDArray[np.float32]) -> bool:
        """Encode the columns' values into `rows`, with 0 for NaN. Return whether all were finite."""
        values = read_only(values, values.dtype if values.dtype in NATIVE_TYPES else np.float64)
        return bool(_write(values, self._centres, self._scales, self._clip, self._places, rows))


@inlined
def _scaled(value: float, centre: float, scale: float, clip: float) -> float:
    scaled = (value - centre) / scale
    return clip if scaled > clip else -clip if scaled < -clip else scaled if scaled == scaled else 0.0


@compiled
def _write(values: Array, centres: Array, scales: Array, clip: float, places: Array, rows: Array) -> bool:
    length, width = values.shape
    first = np.uintp(places[0])
    if places[-1] - places[0] == width - 1:  # The same loop twice: only this one can be vectorised.
        for row in range(length):
            for at in range(width):
                rows[row, first + np.uintp(at)] = _scaled(values[row, at], centres[at], scales[at], clip)
    else:
        for row in range(length):
            for at in range(width):
                rows[row, places[at]] = _scaled(values[row, at], centres[at], scales[at], clip)
    finite, flat = True, values.reshape(-1)
    for at in range(len(flat)):
        finite &= abs(flat[at]) < np.inf
    return finite
