"""The fold in plain torch and float64: the fallback on any device, and the tests' oracle."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

TILE_ROWS = 1_024  # Bounds the rows-by-frequencies matrix that this engine writes out.


class PlainEngine:
    """See `valuation.fold.Engine`."""

    name = "torch"

    def __init__(self, weights: NDArray[np.float64], centres: NDArray[np.float32], device: torch.device):
        self._weights = torch.tensor(weights, device=device)
        self._centres = torch.tensor(centres, device=device).double()

    def nearest(self, rows: NDArray[np.float32]) -> NDArray[np.int32]:
        points = torch.tensor(rows[:, : self._centres.shape[1]]).to(self._centres)
        return torch.cdist(points, self._centres).argmin(1).int().cpu().numpy()

    def group_sums(self, rows: NDArray[np.float32], groups: NDArray[np.int32], count: int) -> torch.Tensor:
        weights = self._weights[:, : rows.shape[1]]
        sums = weights.new_zeros(count, 2 * len(weights))
        for start in range(0, len(rows), TILE_ROWS):
            phases = torch.tensor(rows[start : start + TILE_ROWS]).to(weights) @ weights.T
            features = torch.cat([phases.cos(), phases.sin()], 1)
            for index in groups[:, start : start + TILE_ROWS]:
                sums.index_add_(0, torch.tensor(index, device=sums.device), features)
        return sums / math.sqrt(len(weights))
