"""The `core` reference: what every vendor supplies.

If each vendor is the true distribution plus junk, the least share that any vendor gives a cell is
proportional to the true one wherever some vendor has no junk.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from valuation.ranking.references import MIN_VENDORS, Yardstick
from valuation.ranking.streams import MIN_ROWS_TO_DECIDE, Streams, deviation_scale
from valuation.sketch.cells import Cells

LACKING = 0.25  # A vendor lacks a cell if it gives it under this much of the others' least share...
AGREEING = 2.0  # ...while the others agree within this factor...
LACKED_MASS = 0.1  # ...and it is left out if such cells hold this much of what the others supply.
CAUTION = 2.0  # Standard errors by which a small share must be believed before it counts as the least.


def _lacking(shares: NDArray[np.float64], errors: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Find the vendors that lack what all the others supply alike."""
    ceilings, floors = shares + errors, shares - errors
    lowest = shares.argmin(0) == np.arange(len(shares))[:, None]
    least_other = np.where(lowest, np.inf, shares).min(0)
    agreed = np.where(lowest, 0, floors).max(0) <= AGREEING * np.where(lowest, np.inf, ceilings).min(0)
    lacks = lowest & agreed & (shares < LACKING * least_other)
    typical = np.where(lowest, 0, shares).sum(0) / (len(shares) - 1)
    return np.asarray(lacks @ typical >= LACKED_MASS)


def _votes(shares: NDArray[np.float64], errors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weigh, in each cell, the vendors whose share may be the least.

    The plain minimum would follow the unluckiest small vendor, and fall further with every vendor added.
    """
    surest = (shares + CAUTION * errors).argmin(0), np.arange(shares.shape[1])
    excess = np.maximum(shares - shares[surest], 0) ** 2 / (errors**2 + errors[surest] ** 2)
    precision = np.minimum(errors[surest] / errors, 1) ** 2
    votes = precision * np.exp(-excess / 2)
    return np.asarray(votes / votes.sum(0))


def core(streams: Streams, cells: Sequence[Cells]) -> tuple[Yardstick | None, list[int]]:
    """Return the reference, if vendors have enough in common, and the vendors that its guard left out."""
    members = np.flatnonzero(streams.fresh[: streams.vendors] >= MIN_ROWS_TO_DECIDE)
    if len(members) < MIN_VENDORS:
        return None, []
    counts = np.array([cells[member].counts for member in members])
    rows, fresh = streams.rows[members, None], streams.fresh[members, None]
    shares = counts.sum(1) / rows
    errors = np.sqrt((np.maximum(shares, np.median(shares, 0) / 4) + 1 / fresh) / fresh)
    lacking = _lacking(shares, errors)
    kept = ~lacking if (~lacking).sum() >= 2 else np.ones_like(lacking)
    left_out = members[~kept].tolist()
    members, counts, shares, errors, fresh = (
        members[kept],
        counts[kept],
        shares[kept],
        errors[kept],
        fresh[kept],
    )

    votes = _votes(shares, errors)
    least = (votes * shares).sum(0)
    if least.sum() < LACKED_MASS:
        return None, left_out
    weights = least / least.sum()
    held = counts.sum(1)
    parts = (held > 0) / np.maximum((held > 0).sum(0), 1)  # Each vendor's part in a cell's mean.
    cell_means = torch.zeros_like(cells[0].sums)
    for member, factors in zip(
        members, torch.from_numpy(parts / np.maximum(held, 1)).to(cell_means), strict=True
    ):
        cell_means.addcmul_(cells[member].sums, factors[:, None])

    by_fold = counts.sum(2)
    scales = np.array(list(map(deviation_scale, by_fold, fresh[:, 0])))
    moves = (counts - by_fold[:, :, None] * shares[:, None]) * scales[:, :, None]
    least_moves = np.einsum("vc,vbc->bc", votes, moves)
    weight_moves = (least_moves - least_moves.sum(1, keepdims=True) * weights) / least.sum()
    # Cell sums have no folds. The noise within cells is a vendor's whole noise less that between cells,
    # scaled by how hard the reference leans on that vendor's rows.
    leaning = np.sqrt((np.square(weights * parts) / np.maximum(shares, 1e-12)).sum(1))
    between = weight_moves - np.einsum("v,vbc->bc", leaning, moves)
    spread = np.zeros(len(streams.rows))
    spread[members] = leaning
    deviations = streams.mix(spread) + (torch.from_numpy(between).to(cell_means) @ cell_means).float()
    mean = torch.from_numpy(weights).to(cell_means) @ cell_means
    return Yardstick(mean, deviations, None, linear=False), left_out
