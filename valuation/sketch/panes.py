"""A stream's latest panes: spans of event time or, with no time column, runs of rows."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from valuation.kernel.features import FeatureMap
from valuation.sketch.history import Span
from valuation.sketch.part import Arrays, Chunk, stored

MAX_PANES = 64  # A year of weekly baseline, and the recent weeks beside it.


class Panes:
    """The count and feature sum of each of the panes with the highest numbers."""

    def __init__(self, features: FeatureMap, origin: int):
        self._size = features.size
        self.spans: dict[int, Span] = {}

    def _include(self, spans: Iterable[tuple[int, Span]]) -> None:
        for number, (count, total) in spans:
            before = self.spans.get(number, (0, np.float32(0)))
            self.spans[number] = (before[0] + count, (before[1] + total).astype(np.float32))
        self.spans = dict(sorted(self.spans.items())[-MAX_PANES:])

    def add(self, chunk: Chunk) -> None:
        spans = zip(chunk.panes.counts.tolist(), chunk.panes.sums.cpu().numpy(), strict=True)
        self._include(zip(chunk.panes.keys.tolist(), spans, strict=True))

    def absorb(self, other: Self) -> None:
        self._include(other.spans.items())

    def dump(self) -> Arrays:
        return {
            "numbers": np.array(list(self.spans), np.int64),
            "counts": np.array([count for count, _ in self.spans.values()], np.int64),
            "sums": np.array([total for _, total in self.spans.values()], np.float32).reshape(-1, self._size),
        }

    def load(self, arrays: Arrays) -> None:
        numbers = stored(arrays, "numbers", np.int64, None).tolist()
        counts = stored(arrays, "counts", np.int64, len(numbers)).tolist()
        sums = stored(arrays, "sums", np.float32, len(numbers), self._size)
        self.spans = dict(zip(numbers, zip(counts, sums, strict=True), strict=True))
