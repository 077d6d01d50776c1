"""Closed depressions: where water would stand before it spills off the edge or into a void."""

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.family import (
    Family,
    Floats,
    Grid,
    Heights,
    Integers,
    Piece,
    Statistic,
    Summary,
    Values,
)

Cells = NDArray[np.int32]
# A depression is not local, so pieces are large enough for a whole one-arc-second tile.
LARGEST_PIECE = 3700


def fill_depressions(tiles: Heights) -> Heights:
    """Tiles (n, y, x) with each depression raised to its spill level, over eight neighbours.

    Water leaves at the edges and at voids. A tile may hold up to 2^31 points.
    """
    count, rows, columns = tiles.shape
    filled = np.full((count, rows + 2, columns + 2), np.nan, tiles.dtype)
    filled[:, 1:-1, 1:-1] = tiles
    width, size = columns + 2, (rows + 2) * (columns + 2)
    around = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    _flood(
        filled.reshape(count, size),
        around,
        np.empty(size, np.bool_),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, tiles.dtype),
    )
    return filled[:, 1:-1, 1:-1]


def _describe(grid: Grid) -> dict[str, Statistic]:
    share = Statistic("share of the area in closed depressions")
    return {"depression_share": share} if grid.ndim == 2 else {}


def _count(piece: Piece) -> Floats:
    tiles = piece.owned()
    marks = (fill_depressions(tiles) > tiles, np.isfinite(tiles))
    return np.stack([mark.sum(axis=(1, 2), dtype=np.float64) for mark in marks], axis=1)


def _finish(grid: Grid, counts: Floats) -> Values:
    return {"depression_share": counts[:, 0] / counts[:, 1]}


FAMILY = Family(_describe, (Summary(_count, side=LARGEST_PIECE),), _finish)


@kernel
def _flood(
    tiles: Heights,
    around: Integers,
    dry: NDArray[np.bool_],
    queue: Cells,
    heap: Cells,
    keys: Heights,
) -> None:
    """Priority flood, in place, of flat tiles with a rim of voids.

    A cell above a reached one drains, and is reached at once. Only a cell that is left with a
    lower neighbour waits in the heap for the water to rise to it.
    """
    for t in range(len(tiles)):
        z = tiles[t]
        head, tail, waiting, level = 0, 0, 0, -np.inf
        for cell in range(len(z)):
            dry[cell] = abs(z[cell]) < np.inf
        for cell in range(-around[0], len(z) + around[0]):
            if dry[cell]:
                around_sum = 0.0
                for k in range(8):
                    around_sum += z[cell + around[k]]
                if not abs(around_sum) < np.inf:
                    dry[cell], queue[tail], tail = False, cell, tail + 1
        cell = -1  # the cell at the water's level that is spilling, if any
        while True:
            first = head
            while cell >= 0 or head < tail:
                if cell < 0:
                    cell, head = queue[head], head + 1
                height = z[cell]
                for k in range(8):
                    other = cell + around[k]
                    if dry[other] and (z[other] >= height or height <= level):
                        z[other] = max(z[other], height)
                        dry[other], queue[tail], tail = False, other, tail + 1
                cell = -1

            for index in range(first, tail):
                shore, beside = queue[index], False
                for k in range(8):
                    beside |= dry[shore + around[k]]
                if beside:
                    at, waiting = waiting, waiting + 1
                    while at > 0 and keys[(at - 1) >> 1] > z[shore]:
                        keys[at], heap[at] = keys[(at - 1) >> 1], heap[(at - 1) >> 1]
                        at = (at - 1) >> 1
                    keys[at], heap[at] = z[shore], shore
            if waiting == 0:
                break

            cell, level, waiting = heap[0], keys[0], waiting - 1
            head, tail, at = 0, 0, 0
            while 2 * at + 1 < waiting:
                child = 2 * at + 1
                child += keys[child + 1] < keys[child]
                if keys[child] >= keys[waiting]:
                    break
                keys[at], heap[at], at = keys[child], heap[child], child
            keys[at], heap[at] = keys[waiting], heap[waiting]
