"""Midpoint displacement in which neighbouring squares do not share their edges.

A square that splits has three rows of three points: north, middle and south. A level keeps them
in two arrays, with three rows for each row of squares. One has the west end of each half of a row
and the other its east end, so a child's four corners are in one column of both.
"""

from typing import Any

import numpy as np
from numpy import float32, int64

from terrain_pipeline.generators.base import Heights
from terrain_pipeline.generators.noise import NO_WRAP
from terrain_pipeline.generators.subdivision import (
    CENTRE,
    EAST,
    NORTH,
    SOUTH,
    WEST,
    Keys,
    Offsets,
    draw_row,
    offset,
)
from terrain_pipeline.kernels import inline, kernel


def refine_apart(out: Heights, origin: tuple[int, ...], offsets: Offsets) -> None:
    """Fill `out` with the window at `origin`, after one level or more."""
    keys, ranges, corners, normal = offsets
    passes = keys.shape[1] - 1
    side = 2**passes
    # The points on the south and east borders belong to the last square.
    first = [min(start, side - 1) for start in origin]
    last = [min(start + size, side) - 1 for start, size in zip(origin, out.shape[1:], strict=True)]
    coarse = np.ascontiguousarray(corners.transpose(0, 2, 1))
    parent, pitch = (0, 0), 1
    for level in range(1, passes + 1):
        depth = passes + 1 - level
        row, column = first[0] >> depth, first[1] >> depth
        rows, columns = (last[0] >> depth) + 1 - row, (last[1] >> depth) + 1 - column
        # The last level holds one row of squares at a time, on its way to `out`.
        fine = np.empty((len(out), 2, 6 * columns * (rows if depth > 1 else 1)), float32)
        squares = row, column, rows, columns
        _level(out, origin, fine, squares, coarse, parent, pitch, level, keys, ranges, normal)
        coarse, parent, pitch = fine, (row, column), 2 * columns


@kernel
def _level(
    out: Heights,
    origin: tuple[int, ...],
    fine: Heights,
    squares: tuple[int, int, int, int],
    coarse: Heights,
    parent: tuple[int, int],
    pitch: int,
    level: int,
    keys: Keys,
    ranges: Heights,
    normal: Heights | None,
) -> None:
    """Split `squares` of each tile. `parent` is the first square that split into `coarse`."""
    top, left = origin
    row0, first, rows, count = squares
    side, last = 1 << level, level == keys.shape[1] - 1
    for t in range(out.shape[0]):
        key, r = keys[t, level], ranges[t, level]
        for row in range(row0, row0 + rows):
            i = row - 2 * parent[0]
            source = (3 * (i >> 1) + (i & 1)) * pitch + first - 2 * parent[1]
            for part in range(2 if last and 2 * row + 2 != side else 3):
                at = 2 * count * (part if last else part + 3 * (row - row0))
                _split(
                    fine[t], at, coarse[t], source, pitch, part, row, first, count, key, r, normal
                )
                y = 2 * row + part - top
                if last and 0 <= y < out.shape[1]:
                    line, wests = out[t, y], fine[t, 0, at + left - 2 * first :]
                    inside = min(line.size, side - left)
                    for j in range(inside):
                        line[j] = wests[j]
                    if inside < line.size:
                        line[inside] = fine[t, 1, at + 2 * count - 1]


@inline
def _split(
    fine: Heights,
    target: int,
    coarse: Heights,
    source: int,
    pitch: int,
    part: int,
    row: int,
    first: int,
    count: int,
    key: np.uint64,
    r: float32,
    normal: Any,
) -> None:
    """The north (0), middle (1) or south (2) points of a row of squares."""
    nw, ne = coarse[0, source:], coarse[1, source:]
    sw, se = coarse[0, source + pitch :], coarse[1, source + pitch :]
    wests, easts = fine[0, target:], fine[1, target:]
    half, mask = float32(0.5), int64(NO_WRAP)
    point = (NORTH, CENTRE, SOUTH)[part]
    row_key = draw_row(normal, key, row, point, first, mask)
    if part != 1:
        a, b = (nw, ne) if part == 0 else (sw, se)
        for j in range(count):
            west, east = a[j], b[j]
            middle = (west + east) * half + r * offset(normal, row_key, point, first, j, mask)
            wests[2 * j], wests[2 * j + 1] = west, middle
            easts[2 * j], easts[2 * j + 1] = middle, east
        return
    west_key = draw_row(normal, key, row, int64(WEST), first, mask)
    east_key = draw_row(normal, key, row, int64(EAST), first, mask)
    for j in range(count):
        west = (nw[j] + sw[j]) * half + r * offset(normal, west_key, int64(WEST), first, j, mask)
        east = (ne[j] + se[j]) * half + r * offset(normal, east_key, int64(EAST), first, j, mask)
        middle = ((nw[j] + ne[j]) + (sw[j] + se[j])) * float32(0.25)
        middle += r * offset(normal, row_key, point, first, j, mask)
        wests[2 * j], wests[2 * j + 1] = west, middle
        easts[2 * j], easts[2 * j + 1] = middle, east
