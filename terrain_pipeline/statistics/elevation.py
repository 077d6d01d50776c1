"""The mean, spread and extremes of the heights."""

import numpy as np

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.family import (
    Family,
    Floats,
    Grid,
    Heights,
    Piece,
    Statistic,
    Summary,
    Values,
)
from terrain_pipeline.statistics.sums import add, add_square, any_height

COUNT, MEAN, VARIANCE, LOWEST, HIGHEST, EPSILON = range(6)
# The square of a smaller difference, in metres, is lost in float32.
_UNDERFLOW = 1e-18


def _describe(grid: Grid) -> dict[str, Statistic]:
    return {
        "elevation_mean": Statistic("mean elevation", "m"),
        "elevation_std": Statistic("standard deviation of elevation", "m"),
        "elevation_min": Statistic("lowest elevation", "m"),
        "elevation_max": Statistic("highest elevation", "m"),
    }


def _moments(piece: Piece) -> Floats:
    tiles, owned = piece.heights, piece.owned
    out = np.full((len(tiles), 6), np.finfo(tiles.dtype).eps, np.float64)
    _summarise(out, *piece.lines)
    out[:, LOWEST], out[:, HIGHEST] = np.fmin.reduce(owned, (1, 2)), np.fmax.reduce(owned, (1, 2))
    for t in np.flatnonzero(np.isinf(out[:, LOWEST : HIGHEST + 1]).any(axis=1)):
        finite = owned[t][np.isfinite(owned[t])]
        out[t, [LOWEST, HIGHEST]] = (finite.min(), finite.max()) if finite.size else np.nan
    return out


def _merge(pieces: Floats) -> Floats:
    count, mean, variance, lowest, highest, epsilon = np.moveaxis(pieces, -1, 0)
    total = count.sum(axis=0)
    low, high = np.fmin.reduce(lowest), np.fmax.reduce(highest)
    centre = low + np.nansum(count * (mean - low), axis=0) / total
    spread = np.nansum(count * (variance + (mean - centre) ** 2), axis=0) / total
    return np.stack([total, centre, spread, low, high, epsilon[0]], axis=-1)


MOMENTS = Summary(_moments, merge=_merge)


def rounding(moments: Floats) -> Floats:
    """A bound on the rounding error of each tile's heights as floats, in metres."""
    largest = np.maximum(moments[:, HIGHEST], -moments[:, LOWEST])
    return np.asarray(2 * moments[:, EPSILON] * largest + _UNDERFLOW)


def _finish(grid: Grid, moments: Floats) -> Values:
    return {
        "elevation_mean": moments[:, MEAN],
        "elevation_std": np.sqrt(moments[:, VARIANCE]),
        "elevation_min": moments[:, LOWEST],
        "elevation_max": moments[:, HIGHEST],
    }


FAMILY = Family(_describe, (MOMENTS,), _finish)


@kernel
def _summarise(out: Floats, tiles: Heights, rows: int, columns: int) -> None:
    for t in range(len(tiles)):
        origin, count, total, squares = any_height(tiles[t], rows, columns), 0, 0.0, 0.0
        for i in range(rows):
            z = tiles[t, i]
            for k in range(columns):
                valid = abs(z[k]) < np.inf
                d = z[k] - origin if valid else 0.0
                count, total, squares = count + valid, add(total, d), add_square(squares, d)
        mean = total / count
        out[t, COUNT], out[t, MEAN] = count, origin + mean
        out[t, VARIANCE] = abs(squares / count - mean * mean)
