"""Kriged subdivision: add fractional Brownian detail between the points of a coarse lattice.

Each step halves the lattice's spacing along the axis where it is longer on the ground. A new
point is the kriged estimate from its neighbours, plus noise that is correlated as the errors of
such estimates are. Points never change once set.

A level holds only the points that the window asked for depends on, as one flat array. A stencil
is then a few offsets into it, and runs in a single long loop however narrow the window is. What
that loop computes in the margins, where neighbours wrap to another row, is never used.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.kriging import INTERVALS, stencil
from terrain_pipeline.generators.noise import NO_WRAP, gaussian_rows, level_key, mix
from terrain_pipeline.generators.portable import Floats, exp2, power
from terrain_pipeline.kernels import inline, kernel

Integers = NDArray[np.int64]
Pair = tuple[int, int]

# The columns of `Ladder.steps`. A step's groups are its neighbours, then its filter's taps.
_AXIS, _REACH_Y, _REACH_X, _NEIGHBOURS, _TAPS, _END = range(6)

_BLOCK = (320, 576)  # the largest window made at once, whose levels stay in the L2 cache
_RUN = 1024  # points summed at once, which stay in the L1 cache
_LANES = 16  # rows are padded to whole vectors


@dataclass(frozen=True)
class Ladder:
    """The steps from a coarse lattice down to a fine one."""

    steps: Integers
    lengths: Floats
    """The spacing that each step halves, in the tile's dx."""
    groups: Integers
    weights: Floats
    margin: Pair
    """The rows and columns of the coarse lattice that are needed beyond each of its borders."""
    strides: tuple[Pair, ...]
    """The lattice's spacing in the tile's rows and columns, at first and after each step."""


@lru_cache(maxsize=64)
def ladder(strides: Pair, aspect: float, count: int | None = None) -> Ladder:
    """The way down from `strides`, which are powers of two, where dy is `aspect` times dx.

    It ends at every point of the tile, or after `count` steps.
    """
    steps, lengths, visited = [], [], [strides]
    groups, weights = [np.empty((0, 2), np.int64)], [np.empty((0, INTERVALS + 1))]
    end = 0
    while strides != (1, 1) and len(steps) != count:
        ground = (strides[0] * aspect, float(strides[1]))
        axis = int(strides[0] == 1 or (strides[1] > 1 and ground[1] >= ground[0]))
        found = stencil(ground[1 - axis] / ground[axis])
        groups += [found.neighbours, found.taps]
        weights += [found.weights, found.gains]
        along, across = np.concatenate(groups[-2:]).max(axis=0)
        reach = (across, along // 2 + 1) if axis else (along // 2 + 1, across)
        start, taps = end, end + len(found.neighbours)
        end = taps + len(found.taps)
        steps.append((axis, *reach, start, taps, end))
        lengths.append(ground[axis])
        strides = (strides[0], strides[1] // 2) if axis else (strides[0] // 2, strides[1])
        visited.append(strides)

    margin = [0, 0]
    for axis, reach_y, reach_x, *_ in reversed(steps):
        margin[axis] = (margin[axis] + 1) // 2
        margin = [margin[0] + int(reach_y), margin[1] + int(reach_x)]
    return Ladder(
        np.array(steps, np.int64).reshape(-1, 6),
        np.array(lengths, np.float64),
        np.ascontiguousarray(np.concatenate(groups)),
        np.ascontiguousarray(np.concatenate(weights)),
        (margin[0], margin[1]),
        tuple(visited),
    )


def extend(coarse: Heights, way: Ladder) -> Heights:
    """Grids on (tile, y, x) with the margin that `refine` needs, which carries on their slopes."""
    widths = [(0, 0), *((width, width) for width in way.margin)]
    return np.ascontiguousarray(np.pad(coarse, widths, "reflect", reflect_type="odd"))


def refine(out: Heights, coarse: Heights, way: Ladder, batch: Batch, origin: Pair) -> None:
    """Fill the C-contiguous window `out`, at `origin` on the lattice where `way` ends.

    `coarse` holds a grid for each tile, or one for all, with ``way.margin`` on every side.
    """
    lengths = way.lengths / batch.geometry.relief_cells()
    spans = []
    for size, block in zip(out.shape[1:], _BLOCK, strict=True):
        count = -(-size // block)
        spans.append(pairwise([size * k // count for k in range(count + 1)]))
    for (top, bottom), (left, right) in product(*spans):
        windows = np.empty((len(lengths) + 1, 2, 2), np.int64)
        windows[-1] = (origin[0] + top, bottom - top), (origin[1] + left, right - left)
        work = np.empty((4, _plan(windows, way.steps) + _LANES), float32)
        skip = -work.ctypes.data // 4 % _LANES  # so that rows start on cache lines
        _block(
            out,
            (top, left),
            coarse,
            way.margin,
            windows,
            way.steps,
            lengths,
            way.groups,
            way.weights,
            batch.hurst,
            batch.seed,
            batch.relief,
            *work[:, skip:],
        )


@inline
def _pitch(columns: int) -> int:
    return (columns + _LANES - 1) // _LANES * _LANES


@kernel
def _plan(windows: Integers, steps: Integers) -> int:
    """Find each level's (first, count) of rows and columns from the last's, and the room needed."""
    room = 0
    for level in range(len(steps), -1, -1):
        if level < len(steps):
            for axis in range(2):
                first = windows[level + 1, axis, 0]
                last = first + windows[level + 1, axis, 1] - 1
                if axis == steps[level, _AXIS]:
                    first, last = (first >> 1) + 1, last >> 1
                reach = steps[level, _REACH_Y + axis]
                windows[level, axis, 0] = first - reach
                windows[level, axis, 1] = last - first + 1 + 2 * reach
        room = max(room, (windows[level, 0, 1] + 3) * _pitch(windows[level, 1, 1]))
    return room


@inline
def _copy(out: Heights, to: int, source: Heights, start: int, count: int) -> None:
    # Unsigned indices spare numba's test for negative ones, which would stop vectorisation.
    for j in range(uint64(count)):
        out[uint64(to) + j] = source[uint64(start) + j]


@kernel
def _add_groups(
    total: Heights,
    source: Heights,
    start: int,
    stop: int,
    offsets: Integers,
    weights: Heights,
    first: int,
    last: int,
    centre: float32,
) -> None:
    """Add the weighted sums of groups of `source`, each less `centre` times the point itself."""
    for g in range(first, last, 2):
        a, b = uint64(offsets[g, 0]), uint64(offsets[g, 1])
        c, d = uint64(offsets[g, 2]), uint64(offsets[g, 3])
        h = min(g + 1, last - 1)
        p, q = uint64(offsets[h, 0]), uint64(offsets[h, 1])
        r, s = uint64(offsets[h, 2]), uint64(offsets[h, 3])
        w, x = weights[g], weights[h] if h > g else float32(0)
        for j in range(uint64(start), uint64(stop)):
            base = centre * source[j]
            one = (source[j + a] + source[j + b]) + (source[j + c] + source[j + d])
            two = (source[j + p] + source[j + q]) + (source[j + r] + source[j + s])
            total[j] += w * (one - base) + x * (two - base)


@kernel
def _block(
    out: Heights,
    corner: Pair,
    coarse: Heights,
    margin: Pair,
    windows: Integers,
    steps: Integers,
    lengths: Floats,
    groups: Integers,
    table: Floats,
    hurst: Floats,
    seed: Integers,
    relief: Floats,
    known: Heights,
    fine: Heights,
    white: Heights,
    total: Heights,
) -> None:
    offsets, weights = np.empty((len(groups), 4), np.int64), np.empty(len(groups), float32)
    for t in range(len(out)):
        grid = coarse[t % len(coarse)]
        pitch = _pitch(windows[0, 1, 1])
        for i in range(windows[0, 0, 1]):
            _copy(
                known,
                i * pitch,
                grid[margin[0] + windows[0, 0, 0] + i],
                margin[1] + windows[0, 1, 0],
                windows[0, 1, 1],
            )
        node = min(int(hurst[t] * INTERVALS), INTERVALS - 1)
        part = hurst[t] * INTERVALS - node
        amplitude = relief[t] * np.sqrt(4 - exp2(2 * hurst[t]))
        for level in range(len(steps)):
            axis, reach_y, reach_x = steps[level, 0], steps[level, 1], steps[level, 2]
            neighbours, taps, end = steps[level, 3], steps[level, 4], steps[level, 5]
            top, rows = windows[level, 0, 0], windows[level, 0, 1]
            left, columns = windows[level, 1, 0], windows[level, 1, 1]
            along, across = (1, pitch) if axis else (pitch, 1)
            scale = amplitude * power(lengths[level], hurst[t])
            tap_rows = 0
            for g in range(neighbours, end):
                u, v = groups[g, 0], groups[g, 1]
                back, ahead = -(u >> 1) * along, ((u + 1) >> 1) * along
                offsets[g, 0], offsets[g, 1] = back - v * across, back + v * across
                offsets[g, 2], offsets[g, 3] = ahead - v * across, ahead + v * across
                weight = table[g, node] + part * (table[g, node + 1] - table[g, node])
                weights[g] = weight if g < taps else weight * scale
                if g >= taps:
                    tap_rows = max(tap_rows, v if axis else u >> 1)
            y0, y1 = reach_y - 1 + axis, rows - reach_y
            x0, x1 = reach_x - axis, columns - reach_x
            key = level_key(seed[t], level + 1)
            odd = top & 1
            for pair in range((top + y0 - tap_rows) >> 1, (top + y1 + tap_rows + 1) >> 1):
                at = (2 * pair - top + odd) * pitch
                gaussian_rows(
                    white[at : at + pitch],
                    white[at + pitch : at + 2 * pitch],
                    mix(key, pair),
                    left,
                    NO_WRAP,
                )
            noise = white[odd * pitch :]
            nearest = weights[neighbours] + weights[neighbours]
            for start in range(y0 * pitch + x0, (y1 - 1) * pitch + x1, _RUN):
                stop = min(start + _RUN, (y1 - 1) * pitch + x1)
                for j in range(uint64(start), uint64(stop)):
                    total[j] = nearest * (known[j + uint64(along)] - known[j])
                _add_groups(
                    total, known, start, stop, offsets, weights, neighbours + 1, taps, float32(4)
                )
                _add_groups(total, noise, start, stop, offsets, weights, taps, end, float32(0))
            rows, columns = windows[level + 1, 0, 1], windows[level + 1, 1, 1]
            wide = _pitch(columns)
            if axis:
                odd = windows[level + 1, 1, 0] & 1
                for i in range(rows):
                    source = uint64((y0 + i) * pitch + x0)
                    for j in range(uint64(x1 - x0)):
                        white[j + j] = known[source + j]
                        white[j + j + uint64(1)] = known[source + j] + total[source + j]
                    _copy(fine, i * wide, white, odd, columns)
            else:
                odd = windows[level + 1, 0, 0] & 1
                for i in range(rows):
                    at = (y0 + ((i + odd) >> 1)) * pitch + x0
                    if (i + odd) & 1:
                        for j in range(uint64(columns)):
                            fine[uint64(i * wide) + j] = (
                                known[uint64(at) + j] + total[uint64(at) + j]
                            )
                    else:
                        _copy(fine, i * wide, known, at, columns)
            known, fine, pitch = fine, known, wide
        for i in range(windows[len(steps), 0, 1]):
            _copy(out[t, corner[0] + i], corner[1], known, i * pitch, windows[len(steps), 1, 1])
