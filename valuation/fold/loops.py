"""The CPU engine's compiled loops.

A matrix is cut into panels of `LANES` columns. One panel stays in cache while the rows pass it six at a
time; their phases go through sine, cosine and the group sums without leaving the first-level cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from valuation.compiled import Array, compiled, inlined
from valuation.fold.lanes import (
    LANES,
    argmax,
    bits,
    butterflies,
    element,
    full,
    load,
    multiply_add,
    narrow,
    negate_odd,
    store,
)
from valuation.fold.phases import COSINE, ROUNDER, SINE, UNIT

TILE_ROWS = 6  # As many running products as the registers hold.
ROUNDER_BITS = int(ROUNDER.view(np.int32))
EVEN_ROUNDER = 1.5 * 2**53  # As ROUNDER, but for a float64, and to the nearest even integer.


class Arrangement(NamedTuple):
    """The order in which to fold rows."""

    near: Array
    """The rows for float32, in runs that share all groups but the first."""
    ends: Array
    """Whether each of them ends its run."""
    far: Array
    sizes: Array
    """The rows in each group."""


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
def _cosine_and_sine(phases: Any) -> tuple[Any, Any]:
    """Return both as integers, each with `ROUNDER_BITS` added."""
    rounded = phases + ROUNDER
    rest, half_turns = phases - (rounded - ROUNDER), bits(rounded)
    square = rest * rest
    sine = multiply_add(square, multiply_add(square, SINE[3], SINE[2]), SINE[1])
    sine = multiply_add(negate_odd(rest, half_turns), multiply_add(square, sine, SINE[0]), ROUNDER)
    cosine = multiply_add(square, multiply_add(square, COSINE[4], COSINE[3]), COSINE[2])
    cosine = multiply_add(square, multiply_add(square, cosine, COSINE[1]), COSINE[0])
    return bits(negate_odd(cosine, half_turns) + ROUNDER), bits(sine)


@inlined
def _add(totals: Array, group: int, cosine: Any, sine: Any) -> None:
    at = group * 2 * LANES
    store(totals, at, load(totals, at) + cosine)
    store(totals, at + LANES, load(totals, at + LANES) + sine)


@inlined
def _aligned(size: int, dtype: Any) -> Array:
    """Return scratch of 4-byte numbers that starts on a cache line."""
    spare = np.empty(size + 16, dtype)
    start = -np.intp(spare.ctypes.data) % 64 // 4
    return spare[start : start + size]


@njit(forceinline=True, fastmath={"reassoc", "contract"})
def _squared_length(rows: Array, row: int) -> float:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += rows[row, column] * rows[row, column]
    return total


@compiled
def arrange(rows: Array, groups: Array, count: int, longest: float) -> Arrangement:
    """Plan a fold. Rows longer than `longest` are set apart, for float64."""
    ways, length = groups.shape
    sizes = np.zeros(count, np.int64)
    near, far, split = np.empty(length, np.int64), np.empty(length, np.int64), 0
    for row in range(length):
        for way in range(ways):
            if not 0 <= groups[way, row] < count:
                raise IndexError("a row's group is out of range")
            sizes[groups[way, row]] += 1
        near[split] = far[row - split] = row
        split += _squared_length(rows, row) <= longest**2
    near, ends = near[:split], np.zeros(split, np.bool_)
    for way in range(1, ways):  # A radix sort, with one group for each digit.
        starts, unsorted = np.zeros(count + 1, np.int64), near.copy()
        for row in unsorted:
            starts[groups[way, row] + 1] += 1
        for group in range(count):
            starts[group + 1] += starts[group]
        for row in unsorted:
            near[starts[groups[way, row]]] = row
            starts[groups[way, row]] += 1
    for way in range(1, ways):
        for at in range(split):
            ends[at] |= at + 1 == split or groups[way, near[at]] != groups[way, near[at + 1]]
    return Arrangement(near, ends, far[: length - split], sizes)


@inlined
def _sum_near(
    rows: Array, groups: Array, plan: Arrangement, panel: Array, phases: Array, totals: Array
) -> None:
    """Stores are the bottleneck, so a run of rows reaches its shared groups as one sum."""
    near, ends, length = plan.near, plan.ends, len(rows)
    run_cosine = run_sine = full(np.int32(0))
    for start in range(0, len(near), TILE_ROWS):
        _project(rows, near, start, rows.shape[1], panel, phases)
        for at in range(start, min(start + TILE_ROWS, len(near))):
            row = element(near, at)
            cosine, sine = _cosine_and_sine(load(phases, (at - start) * LANES))
            _add(totals, element(groups, row), cosine, sine)
            run_cosine, run_sine = run_cosine + cosine, run_sine + sine
            if element(ends, at):
                for way in range(1, len(groups)):
                    _add(totals, element(groups, way * length + row), run_cosine, run_sine)
                run_cosine = run_sine = full(np.int32(0))


@compiled
def fold(
    rows: Array,
    groups: Array,
    plan: Arrangement,
    panels: Array,
    precise_panels: Array,
    sums: Array,
    first: int,
    last: int,
) -> None:
    """Fill the columns of `sums`, of shape (2·groups, F), that belong to the panels `first` to `last`."""
    halves, frequencies = sums.shape
    scale = 1 / (UNIT * np.sqrt(frequencies))
    phases, totals = _aligned(TILE_ROWS * LANES, np.float32), _aligned(halves * LANES, np.int32)
    for index in range(first, last):
        for half in range(halves):
            store(totals, half * LANES, full(np.int32(-plan.sizes[half // 2] * ROUNDER_BITS)))
        _sum_near(rows, groups, plan, panels[index], phases, totals)
        for row in plan.far:
            cosine, sine = _cosine_and_sine(_project_precisely(rows, row, precise_panels[index]))
            for way in range(len(groups)):
                _add(totals, groups[way, row], cosine, sine)
        for half in range(halves):
            for lane in range(min(LANES, frequencies - index * LANES)):
                sums[half, np.uintp(index * LANES + lane)] = element(totals, half * LANES + lane) * scale


@inlined
def _rotate(source: Array, signs: Array, start: int, out: Array) -> None:
    """Write the Hadamard transform of `source` times the signs that begin at `start`."""
    size = len(out)
    for at in range(0, size, 2 * LANES):
        low = butterflies(load(source, at) * load(signs, start + at))
        high = butterflies(load(source, at + LANES) * load(signs, start + at + LANES))
        store(out, at, low + high)
        store(out, at + LANES, low - high)
    step = 2 * LANES
    while step < size:
        for pair in range(0, size // 2, LANES):
            at = pair + (pair & -step)
            low, high = load(out, at), load(out, at + step)
            store(out, at, low + high)
            store(out, at + step, low - high)
        step *= 2


@compiled
def fold_rotated(rows: Array, groups: Array, order: Array, count: int, signs: Array, factors: Array) -> Array:
    """Return the integer totals of the rows in `order`, of shape (groups, panels, 2, LANES).

    `signs` and `factors` are those of `Rotations`, in float32; the factors fill whole panels.
    """
    (blocks, rounds, size), panels = signs.shape, len(factors) // LANES
    padded, rotated = _aligned(size, np.float32), _aligned(size, np.float32)
    totals = _aligned(count * panels * 2 * LANES, np.int32)
    padded[:], totals[:], rounder = 0, 0, full(np.int32(ROUNDER_BITS))
    for row in order:
        for column in range(rows.shape[1]):
            padded[column] = rows[row, column]
        for block in range(blocks):
            _rotate(padded, signs, block * rounds * size, rotated)
            for later in range(1, rounds):
                _rotate(rotated, signs, (block * rounds + later) * size, rotated)
            for at in range(block * size, min((block + 1) * size, len(factors)), LANES):
                cosine, sine = _cosine_and_sine(load(rotated, at - block * size) * load(factors, at))
                cosine, sine = cosine - rounder, sine - rounder
                for way in range(len(groups)):
                    _add(totals, groups[way, row] * panels + at // LANES, cosine, sine)
    return totals.reshape(count, panels, 2, LANES)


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
