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
    with_diagonals = len(steps) > 2 and steps[2, 0] > 0
    for t in range(len(tiles)):
        z = tiles[t].reshape(height * width)
        for run in range(0, rows * width, RUN):
            start = run
            for s in range(len(steps)):
                down, across = steps[s, 0], abs(steps[s, 1])
                limit = min(columns, width - 2 * across)
                if with_diagonals and s % 4 == 0:
                    end = min(run + RUN, (min(rows, height - 2 * across) - 1) * width + limit)
                    at = column[run % width :][: max(end - run, 0) if limit > 0 else 0]
                    start = run + _sum_four(out[t, s:], z[run:], at, across, width, limit, columns)
                end = min(run + RUN, (min(rows, height - 2 * down) - 1) * width + limit)
                if limit <= 0 or end <= start:
                    continue
                centre, step = start + down * width + across, down * width + steps[s, 1]
                a, b, c = z[centre - step :], z[centre:], z[centre + step :]
                at = column[start % width :]
                total, count = zero, zero
                for k in range(end - start):
                    d = (a[k] - b[k]) + (c[k] - b[k])
                    square = d * d
                    valid = (at[k] < int32(limit)) & (square < infinity)
                    total = add(total, square if valid else zero)
                    count = add(count, tiles.dtype.type(valid))
                out[t, s, 0] += total
                out[t, s, 1] += count


@kernel
def _sum_four(
    out: Floats, z: Heights, at: Columns, lag: int, width: int, limit: int, columns: int
) -> int:
    """Add all four `DIRECTIONS` at once, for half the loads, and return the number of points done.

    That is none if there is a void among them.
    """
    down, zero = lag * width, z.dtype.type(0)
    north, north_east, west, middle = z[lag:], z[2 * lag :], z[down:], z[down + lag :]
    south_west, south_east = z[2 * down :], z[2 * (down + lag) :]
    x, y, falling, rising, narrow, wide = zero, zero, zero, zero, zero, zero
    for k in range(len(at)):
        corner, centre = z[k], middle[k]
        fits, owned = at[k] < int32(limit), at[k] < int32(columns)
        a = (corner - north[k]) + (north_east[k] - north[k])
        b = (corner - west[k]) + (south_west[k] - west[k])
        c = (corner - centre) + (south_east[k] - centre)
        d = (north_east[k] - centre) + (south_west[k] - centre)
        x, y = add(x, a * a if fits else zero), add(y, b * b if owned else zero)
        falling, rising = (
            add(falling, c * c if fits else zero),
            add(rising, d * d if fits else zero),
        )
        narrow, wide = add(narrow, z.dtype.type(fits)), add(wide, z.dtype.type(owned))
    if not x + y + falling + rising < np.inf:
        return 0
    for s, total in enumerate((x, y, falling, rising)):
        out[s, 0] += total
        out[s, 1] += wide if s == 1 else narrow
    return len(at)
