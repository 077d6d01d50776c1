"""Kriged subdivision: add fractional Brownian detail between the points of a coarse lattice.

A new point is the kriged estimate from its neighbours, plus noise that is correlated as the
errors of such estimates are. Points never change once set.

A level holds only the points that the window asked for depends on, as one flat array. A stencil
is then a few offsets into it, and runs in one long loop however narrow the window is. What that
loop computes in the margins, where neighbours wrap to another row, is never used. Indices are
unsigned, since numba's test for negative ones would stop vectorisation.
"""

from itertools import pairwise, product

import numpy as np
from numpy import float32, int64, uint64

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.kriging import INTERVALS
from terrain_pipeline.generators.ladder import (
    AXIS,
    END,
    NEIGHBOURS,
    REACH_X,
    REACH_Y,
    TAPS,
    Integers,
    Ladder,
    Pair,
)
from terrain_pipeline.generators.noise import NO_WRAP, Whole, gaussian_rows, level_key, mix
from terrain_pipeline.generators.portable import Floats, exp2, power
from terrain_pipeline.kernels import inline, kernel

_BLOCK = (320, 576)  # the largest window made at once, whose levels stay in the L2 cache
_RUN = 1024  # about so many points are summed at once, and stay in the L1 cache
_LANES = 16  # rows are padded to whole cache lines

# The columns of a level's window. Its rows are `_PITCH` apart, after one spare row.
_TOP, _LEFT, _ROWS, _COLUMNS, _PITCH = range(5)


def extend(coarse: Heights, way: Ladder) -> Heights:
    """Grids on (tile, y, x) with the margin that `refine` needs, which carries on their slopes."""
    widths = [(0, 0), *((width, width) for width in way.margin)]
    return np.ascontiguousarray(np.pad(coarse, widths, "reflect", reflect_type="odd"), float32)


def refine(out: Heights, coarse: Heights, way: Ladder, batch: Batch, origin: Pair) -> None:
    """Fill the C-contiguous window `out`, at `origin` on the lattice where `way` ends.

    `coarse` holds a grid for each tile, or one for all, with ``way.margin`` on every side.
    """
    rungs = (way.steps, way.lengths / batch.geometry.relief_cells(), way.groups, way.weights)
    tiles, flat = (batch.hurst, batch.seed, batch.relief), out.reshape(len(out), -1, copy=False)
    spans = []
    for axis, size in enumerate(out.shape[1:]):
        cell = (origin[axis] + size - 1) * way.strides[-1][axis] // way.strides[0][axis]
        if origin[axis] < 0 or cell >= coarse.shape[1 + axis] - 2 * way.margin[axis]:
            raise ValueError(f"the window {out.shape[1:]} at {origin} lies outside the grid")
        count = -(-size // _BLOCK[axis])
        spans.append(pairwise([size * k // count for k in range(count + 1)]))
    for (top, bottom), (left, right) in product(*spans):
        windows = np.empty((len(way.steps) + 1, _PITCH + 1), int64)
        windows[-1] = origin[0] + top, origin[1] + left, bottom - top, right - left, out.shape[2]
        work = np.empty((4, _plan(windows, way.steps) + _LANES), float32)
        planes = work[:, -work.ctypes.data // 4 % _LANES :]
        corner = top * out.shape[2] + left
        _block(flat, corner, coarse, *way.margin, windows, rungs, tiles, *planes)


@kernel
def _plan(windows: Integers, steps: Integers) -> int:
    """Find the window of each level from that of the last, and the room that the largest needs."""
    room = 0
    for level in range(len(steps) - 1, -1, -1):
        for axis in range(2):
            first = windows[level + 1, _TOP + axis]
            last = first + windows[level + 1, _ROWS + axis] - 1
            if axis == steps[level, AXIS]:
                first, last = (first >> 1) + 1, last >> 1
            reach = steps[level, REACH_Y + axis]
            windows[level, _TOP + axis] = first - reach
            windows[level, _ROWS + axis] = last - first + 1 + 2 * reach
        windows[level, _PITCH] = (windows[level, _COLUMNS] + _LANES - 1) // _LANES * _LANES
        room = max(room, (windows[level, _ROWS] + 4) * windows[level, _PITCH])
    return room


@inline
def _copy(out: Heights, to: int, source: Heights, start: Whole, count: int) -> None:
    for j in range(uint64(count)):
        out[uint64(to) + j] = source[uint64(start) + j]


@kernel
def _block(
    out: Heights,
    corner: int,
    coarse: Heights,
    margin_y: int,
    margin_x: int,
    windows: Integers,
    rungs: tuple[Integers, Floats, Integers, Floats],
    tiles: tuple[Floats, Integers, Floats],
    even: Heights,
    odd: Heights,
    white: Heights,
    total: Heights,
) -> None:
    """Fill one block of each tile, which starts at `corner` in its flat heights."""
    steps, lengths, groups, table = rungs
    hurst, seed, relief = tiles
    offsets, weights = np.empty((len(groups), 4), int64), np.empty(len(groups), float32)
    for t in range(len(out)):
        amplitude = relief[t] * np.sqrt(4 - exp2(2 * hurst[t]))
        known = even
        for level in range(len(windows)):
            window = windows[level]
            fine, start = odd if level & 1 else even, window[_PITCH]
            if level == len(steps):
                fine, start = out[t], corner
            if level == 0:
                for i in range(window[_ROWS]):
                    row = coarse[t % len(coarse), margin_y + window[_TOP] + i]
                    left = margin_x + window[_LEFT]
                    _copy(fine, start + i * window[_PITCH], row, left, window[_COLUMNS])
            else:
                step, above = steps[level - 1], windows[level - 1]
                scale = amplitude * power(lengths[level - 1], hurst[t])
                taps, end = _stencil(
                    offsets, weights, step, above[_PITCH], groups, table, hurst[t], scale
                )
                stencil, key = (offsets, weights, taps, end), level_key(seed[t], level)
                _halve(fine, start, window, known, above, step, stencil, key, white, total)
            known = fine


@kernel
def _stencil(
    offsets: Integers,
    weights: Heights,
    step: Integers,
    pitch: int,
    groups: Integers,
    table: Floats,
    hurst: float,
    scale: float,
) -> Pair:
    """List the groups that have weight at this H. Return where the taps start and end."""
    node = min(int(hurst * INTERVALS), INTERVALS - 1)
    part = hurst * INTERVALS - node
    along, across = (1, pitch) if step[AXIS] else (pitch, 1)
    taps = end = 0
    for g in range(step[NEIGHBOURS], step[END]):
        weight = table[g, node] + part * (table[g, node + 1] - table[g, node])
        if g == step[TAPS]:
            taps = end
        if weight != 0:
            u, side = groups[g, 0], groups[g, 1] * across
            back, ahead = -(u >> 1) * along, ((u + 1) >> 1) * along
            offsets[end, 0], offsets[end, 1] = back - side, back + side
            offsets[end, 2], offsets[end, 3] = ahead - side, ahead + side
            weights[end] = weight if g < step[TAPS] else weight * scale
            end += 1
    return taps, end


@kernel
def _halve(
    fine: Heights,
    start: int,
    window: Integers,
    known: Heights,
    above: Integers,
    step: Integers,
    stencil: tuple[Integers, Heights, int, int],
    key: uint64,
    white: Heights,
    total: Heights,
) -> None:
    """Fill `window` with the points of `known`, and a new one south or east of each.

    `total` is a new point's height above that known one. In a large, smooth world heights dwarf
    their differences, and summing the heights themselves would round the detail away.
    """
    offsets, weights, taps, end = stencil
    axis, pitch, columns = step[AXIS], above[_PITCH], window[_COLUMNS]
    first, last = step[REACH_Y] - 1 + axis, above[_ROWS] - step[REACH_Y]
    left, skip = step[REACH_X] - axis, window[_TOP + axis] & 1

    # Noise comes in pairs of rows, which start on the world's even rows.
    reach = 0
    for g in range(taps, end):
        reach = max(reach, offsets[g, 3] // pitch)
    top, shift = above[_TOP], above[_TOP] & 1
    for pair in range((top + first - reach) >> 1, (top + last + reach + 1) >> 1):
        at = (2 * pair - top + shift + 1) * pitch
        one, two = white[at : at + pitch], white[at + pitch : at + 2 * pitch]
        gaussian_rows(one, two, mix(key, pair), above[_LEFT], int64(NO_WRAP))

    line = total[len(total) - 2 * pitch :]
    nearest, ahead, rows = weights[0] + weights[0], uint64(offsets[0, 3]), _RUN // pitch + 1
    for row in range(first, last, rows):
        at, count = (row + 1) * pitch, (min(row + rows, last) - row) * pitch
        for j in range(uint64(count)):
            total[j] = nearest * (known[uint64(at) + ahead + j] - known[uint64(at) + j])
        _add_groups(total, count, known, at, offsets, weights, int64(1), taps, float32(4))
        _add_groups(
            total, count, white, at + shift * pitch, offsets, weights, taps, end, float32(0)
        )
        for i in range(count // pitch):
            old, new = uint64(at + i * pitch + left), uint64(i * pitch + left)
            if axis:
                for j in range(uint64((columns + skip + 1) >> 1)):
                    line[j + j] = known[old + j]
                    line[j + j + uint64(1)] = known[old + j] + total[new + j]
                _copy(fine, start + (row + i - first) * window[_PITCH], line, skip, columns)
                continue
            y = 2 * (row + i - first) - skip
            if y >= 0:
                _copy(fine, start + y * window[_PITCH], known, int64(old), columns)
            if y + 1 < window[_ROWS]:
                to = uint64(start + (y + 1) * window[_PITCH])
                for j in range(uint64(columns)):
                    fine[to + j] = known[old + j] + total[new + j]


@kernel
def _add_groups(
    total: Heights,
    count: int,
    source: Heights,
    start: int,
    offsets: Integers,
    weights: Heights,
    first: Whole,
    last: int,
    centre: float32,
) -> None:
    """Add the weighted sums of groups of `source`, each less `centre` times the point itself."""
    for g in range(first, last, 2):
        h = min(g + 1, last - 1)
        a, b = uint64(start + offsets[g, 0]), uint64(start + offsets[g, 1])
        c, d = uint64(start + offsets[g, 2]), uint64(start + offsets[g, 3])
        p, q = uint64(start + offsets[h, 0]), uint64(start + offsets[h, 1])
        r, s = uint64(start + offsets[h, 2]), uint64(start + offsets[h, 3])
        w, x = weights[g], weights[h] if h > g else float32(0)
        for j in range(uint64(count)):
            base = centre * source[uint64(start) + j]
            one = (source[a + j] + source[b + j]) + (source[c + j] + source[d + j])
            two = (source[p + j] + source[q + j]) + (source[r + j] + source[s + j])
            total[j] += w * (one - base) + x * (two - base)
