"""The CPU engine's compiled loops.

A matrix is cut into panels of `LANES` columns. One panel stays in cache while the rows pass it six at a
time; their phases go through sine, cosine and the group sums without leaving the first-level cache.

Phases are in half turns, so that reducing one is an exact subtraction. Sines and cosines are rounded to
multiples of 1/`UNIT` and summed as integers: what a row adds does not depend on its neighbours.
"""

from typing import Any

import numpy as np
from numba import njit

from valuation.fold.lanes import (
    LANES,
    argmax,
    bits,
    element,
    full,
    load,
    multiply_add,
    narrow,
    negate_odd,
    store,
)

TILE_ROWS = 6  # As many running products as the registers hold.
RUN_ROWS = 4_096  # Rows summed in int32 before they move to float64.
UNIT = 524_000  # Just under 2³¹/RUN_ROWS. Its rounding, at most 1e-6, is about that of a float32 phase.

# Adding one of these leaves no bits for a fraction: the sum's low bits are the nearest integer.
ROUNDER = np.float32(1.5 * 2**23)
ROUNDER_BITS = int(ROUNDER.view(np.int32))
EVEN_ROUNDER = 1.5 * 2**53  # In float64, and to the nearest even integer.

# Minimax fits on [−½, ½], in powers of r²: sin(πr)/r within 6e-7 of the sine, cos(πr) within 6e-8.
SINE = tuple(np.float32(UNIT * c) for c in (3.14158202, -5.16714279, 2.541899, -0.554636114))
COSINE = tuple(np.float32(UNIT * c) for c in (1, -4.93479552, 4.05845134, -1.33209385, 0.220080628))

Array = Any  # numba types each array when it compiles.
compiled = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy")


@inlined
def _project(rows: Array, order: Array, at: int, width: int, panel: Array, out: Array) -> None:
    """Write the products of a panel with six rows, `order[at:at + 6]`; the last row fills a short tile."""
    last, stride = len(order) - 1, rows.shape[1]
    a, b = element(order, at) * stride, element(order, min(at + 1, last)) * stride
    c, d = element(order, min(at + 2, last)) * stride, element(order, min(at + 3, last)) * stride
    e, f = element(order, min(at + 4, last)) * stride, element(order, min(at + 5, last)) * stride
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = full(np.float32(0))
    for column in range(width):
        weights = load(panel, column * LANES)
        sum_a = multiply_add(weights, element(rows, a + column), sum_a)
        sum_b = multiply_add(weights, element(rows, b + column), sum_b)
        sum_c = multiply_add(weights, element(rows, c + column), sum_c)
        sum_d = multiply_add(weights, element(rows, d + column), sum_d)
        sum_e = multiply_add(weights, element(rows, e + column), sum_e)
        sum_f = multiply_add(weights, element(rows, f + column), sum_f)
    store(out, 0, sum_a)
    store(out, LANES, sum_b)
    store(out, 2 * LANES, sum_c)
    store(out, 3 * LANES, sum_d)
    store(out, 4 * LANES, sum_e)
    store(out, 5 * LANES, sum_f)


@inlined
def _project_precisely(rows: Array, row: int, panel: Array) -> Any:
    """Return one row's phases, less their whole turns, from a float64 panel."""
    phases = full(0.0)
    for column in range(rows.shape[1]):
        phases = multiply_add(
            load(panel, column * LANES), element(rows, row * rows.shape[1] + column), phases
        )
    return narrow(phases - ((phases + EVEN_ROUNDER) - EVEN_ROUNDER))


@inlined
def _add(phases: Any, groups: Array, row: int, totals: Array) -> None:
    """Add one row's cosines and sines, each with `ROUNDER_BITS` on top, to the totals of its groups."""
    rounded = phases + ROUNDER
    rest, half_turns = phases - (rounded - ROUNDER), bits(rounded)
    square = rest * rest
    sine = multiply_add(square, multiply_add(square, SINE[3], SINE[2]), SINE[1])
    sine = multiply_add(negate_odd(rest, half_turns), multiply_add(square, sine, SINE[0]), ROUNDER)
    cosine = multiply_add(square, multiply_add(square, COSINE[4], COSINE[3]), COSINE[2])
    cosine = multiply_add(square, multiply_add(square, cosine, COSINE[1]), COSINE[0])
    cosine = negate_odd(cosine, half_turns) + ROUNDER
    for way in range(groups.shape[0]):
        at = element(groups, way * groups.shape[1] + row) * 2 * LANES
        store(totals, at, load(totals, at) + bits(cosine))
        store(totals, at + LANES, load(totals, at + LANES) + bits(sine))


@inlined
def _aligned(size: int, dtype: Any) -> Array:
    """Return scratch of 4-byte numbers that starts on a cache line."""
    spare = np.empty(size + 16, dtype)
    start = -np.intp(spare.ctypes.data) % 64 // 4
    return spare[start : start + size]


@compiled
def arrange(rows: Array, groups: Array, count: int, longest: float) -> tuple[Array, Array, Array]:
    """Return the rows no longer than `longest`, the others, and each group's size.

    The first are sorted by their last group, whose totals then stay in cache.
    """
    sizes, starts = np.zeros(count, np.int64), np.zeros(count + 2, np.int64)
    keys = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        for way in range(len(groups)):
            if not 0 <= groups[way, row] < count:
                raise IndexError("a row's group is out of range")
            sizes[groups[way, row]] += 1
        keys[row] = groups[-1, row] if _squared_length(rows, row) <= longest**2 else count
        starts[keys[row] + 1] += 1
    starts = np.cumsum(starts)
    near, order = starts[count], np.empty(len(rows), np.int64)
    for row, key in enumerate(keys):
        order[starts[key]] = row
        starts[key] += 1
    return order[:near], order[near:], sizes


@njit(forceinline=True, fastmath={"reassoc", "contract"})
def _squared_length(rows: Array, row: int) -> float:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += rows[row, column] * rows[row, column]
    return total


@compiled
def fold(
    rows: Array,
    groups: Array,
    arranged: tuple[Array, Array, Array],
    panels: Array,
    precise_panels: Array,
    first: int,
    last: int,
    sums: Array,
) -> None:
    """Add at most `RUN_ROWS` rows to `sums`, of shape (groups, 2, F), for the panels `first` to `last`."""
    near, far, sizes = arranged
    frequencies = sums.shape[2]
    scale = 1 / (UNIT * np.sqrt(frequencies))
    phases, totals = _aligned(TILE_ROWS * LANES, np.float32), _aligned(len(sizes) * 2 * LANES, np.int32)
    for index in range(first, last):
        panel, precise_panel = panels[index], precise_panels[index]
        for group in range(2 * len(sizes)):
            store(totals, group * LANES, full(np.int32(-sizes[group // 2] * ROUNDER_BITS)))
        for at in range(0, len(near), TILE_ROWS):
            _project(rows, near, at, rows.shape[1], panel, phases)
            for place in range(min(TILE_ROWS, len(near) - at)):
                _add(load(phases, place * LANES), groups, element(near, at + place), totals)
        for row in far:
            _add(_project_precisely(rows, row, precise_panel), groups, row, totals)
        flat = sums.reshape(-1)
        for half in range(2 * len(sizes)):
            if sizes[half // 2]:
                start = np.uintp(half * frequencies + index * LANES)
                for lane in range(np.uintp(min(LANES, frequencies - index * LANES))):
                    flat[start + lane] += element(totals, half * LANES + np.intp(lane)) * scale


@compiled
def nearest(rows: Array, panels: Array, offsets: Array) -> Array:
    """Return for each row the column of the panels that maximises its product plus its offset."""
    order, width = np.arange(len(rows)), min(rows.shape[1], panels.shape[1])
    best, scores = np.zeros(len(rows), np.int32), np.full(len(rows), -np.inf, np.float32)
    products = _aligned(TILE_ROWS * LANES, np.float32)
    for index in range(len(panels)):
        panel = panels[index]
        for at in range(0, len(rows), TILE_ROWS):
            _project(rows, order, at, width, panel, products)
            for place in range(min(TILE_ROWS, len(rows) - at)):
                lane = argmax(load(products, place * LANES) + load(offsets, index * LANES))
                score = element(products, place * LANES + lane) + element(offsets, index * LANES + lane)
                if score > scores[at + place]:
                    best[at + place], scores[at + place] = index * LANES + lane, score
    return best
