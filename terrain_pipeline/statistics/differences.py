"""Mean squared second differences, which no plane changes."""

import numpy as np
from numpy import int32
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.elevation import rounding
from terrain_pipeline.statistics.family import Floats, Heights, Integers, Piece, Summary
from terrain_pipeline.statistics.sums import RUN, Columns, add, columns_of

# As (rows south, columns east): along x, along y, and the two diagonals.
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
FINE_LAGS = {1: (1, 2, 4, 8), 2: (1, 2, 4)}


def offsets(lags: tuple[int, ...], directions: int) -> Integers:
    """Each lag in each of the first so many `DIRECTIONS`, with the direction varying fastest."""
    steps = [(lag * y, lag * x) for lag in lags for y, x in DIRECTIONS[:directions]]
    return np.array(steps, np.int64).reshape(-1, 2)


FINE_OFFSETS = {ndim: offsets(lags, ndim**2) for ndim, lags in FINE_LAGS.items()}


def squared_differences(piece: Piece, steps: Integers) -> Floats:
    """The sum and the count of ``(z(p - h) - 2 z(p) + z(p + h))^2``, as (tile, offset h, 2)."""
    count, _, width = piece.heights.shape
    out = np.zeros((count, len(steps), 2))
    _sum_squares(out, piece.heights, piece.rows, piece.columns, steps, columns_of(width))
    return out


def _fine(piece: Piece) -> Floats:
    return squared_differences(piece, FINE_OFFSETS[piece.grid.ndim])


FINE = Summary(_fine, halo=16)


def is_rough(fine: Floats, moments: Floats) -> NDArray[np.bool_]:
    """Whether each tile is more than a plane, whose second differences are only rounding error."""
    floor = np.square(rounding(moments))[:, None]
    return np.asarray((fine[..., 0] > fine[..., 1] * floor).any(axis=1))


@kernel
def _sum_squares(
    out: Floats, tiles: Heights, rows: int, columns: int, steps: Integers, column: Columns
) -> None:
    height, width = tiles.shape[1], tiles.shape[2]
    zero, infinity = tiles.dtype.type(0), tiles.dtype.type(np.inf)
    for t in range(len(tiles)):
        z = tiles[t].reshape(height * width)
        for start in range(0, rows * width, RUN):
            at = column[start % width :]
            for s in range(len(steps)):
                down, across = steps[s, 0], abs(steps[s, 1])
                limit = min(columns, width - 2 * across)
                end = (min(rows, height - 2 * down) - 1) * width + limit
                if limit <= 0:
                    continue
                centre, step = start + down * width + across, down * width + steps[s, 1]
                a, b, c = z[centre - step :], z[centre:], z[centre + step :]
                total, count = zero, zero
                for k in range(min(RUN, end - start)):
                    d = (a[k] - b[k]) + (c[k] - b[k])
                    square = d * d
                    valid = (at[k] < int32(limit)) & (square < infinity)
                    total = add(total, square if valid else zero)
                    count = add(count, tiles.dtype.type(valid))
                out[t, s, 0] += total
                out[t, s, 1] += count
