"""The fold on the CPU: product, sine, cosine and sums in one compiled pass."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from valuation.compiled import read_only
from valuation.fold import loops
from valuation.fold.lanes import LANES
from valuation.fold.phases import GROUP_ROWS, longest_float32_row

PASS_ROWS = 8_192  # Every panel reads the rows again, so they should stay in cache.
THREAD_ROWS = 512  # A thread takes about as long to start as this many narrow rows take to fold.


class CpuEngine:
    """See `valuation.fold.Engine`. The sums are the same, bit for bit, on any number of threads."""

    name = "numba"

    def __init__(self, weights: NDArray[np.float64], centres: NDArray[np.float32]):
        self._frequencies, self._dimensions = weights.shape
        self._longest = longest_float32_row(weights)
        self._panels = _panels(weights / math.pi, torch.float32)
        self._precise_panels = _panels(weights / math.pi, torch.float64)
        # The nearest centre c maximises x·c − ‖c‖²/2.
        self._centres = _panels(centres, torch.float32)
        self._offsets = np.full(len(self._centres) * LANES, -np.inf, np.float32)
        self._offsets[: len(centres)] = np.square(centres, dtype=np.float64).sum(1) / -2

    def nearest(self, rows: NDArray[np.float32]) -> NDArray[np.int32]:
        return loops.nearest(read_only(rows, np.float32), self._centres, self._offsets)

    def group_sums(self, rows: NDArray[np.float32], groups: NDArray[np.int32], count: int) -> torch.Tensor:
        if rows.shape[1] > self._dimensions or groups.shape[1] != len(rows) or not len(groups):
            raise ValueError(f"cannot fold rows {rows.shape} by groups {groups.shape}")
        return torch.from_numpy(self._sums(rows, groups, count).reshape(count, 2 * self._frequencies))

    def _sums(self, rows: NDArray[np.float32], groups: NDArray[np.int32], count: int) -> NDArray[np.float64]:
        if len(rows) <= PASS_ROWS:
            rows, groups = read_only(rows, np.float32), read_only(groups, np.int32)
            plan = loops.arrange(rows, groups, count, self._longest)
            if plan.sizes.max(initial=0) <= GROUP_ROWS:
                return self._fold(rows, groups, plan)
        half = len(rows) // 2
        sums = self._sums(rows[:half], groups[:, :half], count)
        sums += self._sums(rows[half:], groups[:, half:], count)
        return sums

    def _fold(
        self, rows: NDArray[np.float32], groups: NDArray[np.int32], plan: loops.Arrangement
    ) -> NDArray[np.float64]:
        sums = np.empty((2 * len(plan.sizes), self._frequencies))
        threads = min(torch.get_num_threads(), len(self._panels), 1 + len(rows) // THREAD_ROWS)
        own, *shares = pairwise(len(self._panels) * share // threads for share in range(threads + 1))
        inputs = rows, groups, plan, self._panels, self._precise_panels
        with ThreadPoolExecutor(threads) as pool:
            others = [pool.submit(loops.fold, *inputs, *share, sums) for share in shares]
            loops.fold(*inputs, *own, sums)
            for other in others:
                other.result()
        return sums


def _panels(matrix: NDArray[Any], dtype: torch.dtype) -> NDArray[Any]:
    """Lay a matrix (m, d) out as (⌈m/LANES⌉, d, LANES), padded with zeros."""
    padded = np.pad(matrix, [(0, -len(matrix) % LANES), (0, 0)])
    shape = len(padded) // LANES, matrix.shape[1], LANES
    panels = torch.empty(shape, dtype=dtype).numpy()  # Unlike numpy, torch allocates on a cache line.
    panels[:] = padded.reshape(shape[0], LANES, shape[1]).transpose(0, 2, 1)
    return panels
