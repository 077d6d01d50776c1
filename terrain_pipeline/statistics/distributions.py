"""The shapes of the distributions of height, curvature and slope."""

import math

import numpy as np

from terrain_pipeline.kernels import kernel
from terrain_pipeline.statistics.differences import FINE, is_rough
from terrain_pipeline.statistics.elevation import HIGHEST, LOWEST, MEAN, MOMENTS
from terrain_pipeline.statistics.family import (
    Family,
    Floats,
    Grid,
    Heights,
    Piece,
    Statistic,
    Summary,
    Values,
    as_heights,
)
from terrain_pipeline.statistics.sums import add

_BIN_DEGREES = 2
_BINS = 90 // _BIN_DEGREES
# A summary of values is an origin, the sums of the powers 0 to 4 about it, and any histogram.
_ORIGIN, _POWERS, _HISTOGRAM = 0, slice(1, 6), slice(6, None)


def _describe(grid: Grid) -> dict[str, Statistic]:
    centres = (np.arange(_BINS) + 0.5) * _BIN_DEGREES
    angle = {
        "slope_angle": (centres, {"long_name": "centre of the slope class", "units": "degree"})
    }
    return {
        "elevation_skewness": Statistic("skewness of elevation"),
        "elevation_kurtosis": Statistic("excess kurtosis of elevation"),
        "hypsometric_integral": Statistic("hypsometric integral"),
        "curvature_skewness": Statistic("skewness of curvature"),
        "curvature_kurtosis": Statistic("excess kurtosis of curvature"),
        "slope_std": Statistic("standard deviation of slope, as rise over run"),
        "slope_skewness": Statistic("skewness of slope"),
        "slope_distribution": Statistic("share of the area in each slope class", "1", angle),
    }


def _summary(values: Heights, bins: int = 0) -> Floats:
    out = np.zeros((len(values), _POWERS.stop + bins))
    _sum_powers(out, as_heights(values.reshape(len(values), math.prod(values.shape[1:]))))
    return out


def _neighbours(piece: Piece) -> tuple[Heights, Heights, Heights, Heights, Heights]:
    """Each inner point, and the points north, south, west and east of it."""
    z = piece.heights[:, : piece.rows + 2, : piece.columns + 2]
    if piece.grid.ndim == 1:
        return z[..., 1:-1], z[..., 1:-1], z[..., 1:-1], z[..., :-2], z[..., 2:]
    return z[:, 1:-1, 1:-1], z[:, :-2, 1:-1], z[:, 2:, 1:-1], z[:, 1:-1, :-2], z[:, 1:-1, 2:]


def _heights(piece: Piece) -> Floats:
    return _summary(piece.owned())


def _curvatures(piece: Piece) -> Floats:
    z, north, south, west, east = _neighbours(piece)
    weight = (piece.grid.dx / piece.grid.dy) ** 2
    return _summary((west - z) + (east - z) + weight * ((north - z) + (south - z)))


def _slopes(piece: Piece) -> Floats:
    z, north, south, west, east = _neighbours(piece)
    x, y = (east - west) / (2 * piece.grid.dx), (north - south) / (2 * piece.grid.dy)
    slopes = np.sqrt(x * x + y * y) + z * 0  # a void has no slope, whatever lies round it
    out = _summary(slopes, _BINS)
    for tile, histogram in zip(slopes, out[:, _HISTOGRAM], strict=True):
        classes = np.arctan(tile[np.isfinite(tile)]) * (_BINS / (np.pi / 2))
        histogram += np.bincount(np.minimum(classes.astype(np.int8), _BINS - 1), minlength=_BINS)
    return out


def _about(summaries: Floats, origin: Floats) -> Floats:
    """The sums of the powers about another origin, with the power along the first axis."""
    shift = np.nan_to_num(summaries[..., _ORIGIN] - origin)
    sums = np.moveaxis(summaries[..., _POWERS], -1, 0)
    return np.array(
        [sum(math.comb(p, k) * sums[k] * shift ** (p - k) for k in range(p + 1)) for p in range(5)]
    )


def _merge(pieces: Floats) -> Floats:
    merged: Floats = pieces.sum(axis=0)
    merged[:, _ORIGIN] = np.fmin.reduce(pieces[..., _ORIGIN])
    merged[:, _POWERS] = _about(pieces, merged[:, _ORIGIN]).sum(axis=1).T
    return merged


def _shape(summary: Floats) -> tuple[Floats, Floats, Floats]:
    """The standard deviation, the skewness and the excess kurtosis."""
    count, total = summary[:, _POWERS].T[:2]
    _, _, second, third, fourth = _about(summary, summary[:, _ORIGIN] + total / count) / count
    return np.sqrt(np.abs(second)), third / second**1.5, fourth / second**2 - 3


def _finish(
    grid: Grid, heights: Floats, curvatures: Floats, slopes: Floats, fine: Floats, moments: Floats
) -> Values:
    rough = np.where(is_rough(fine, moments), 1.0, np.nan)
    height, curvature, slope = _shape(heights), _shape(curvatures), _shape(slopes)
    low, counts = moments[:, LOWEST], slopes[:, _HISTOGRAM]
    return {
        "elevation_skewness": height[1],
        "elevation_kurtosis": height[2],
        "hypsometric_integral": (moments[:, MEAN] - low) / (moments[:, HIGHEST] - low),
        "curvature_skewness": curvature[1] * rough,
        "curvature_kurtosis": curvature[2] * rough,
        "slope_std": slope[0],
        "slope_skewness": slope[1] * rough,
        "slope_distribution": counts / counts.sum(axis=1, keepdims=True),
    }


_SUMMARIES = tuple(Summary(each, 2, _merge) for each in (_heights, _curvatures, _slopes))
FAMILY = Family(_describe, (*_SUMMARIES, FINE, MOMENTS), _finish)


@kernel
def _sum_powers(out: Floats, tiles: Heights) -> None:
    for t in range(len(tiles)):
        z, origin = tiles[t], np.nan
        for k in range(len(z)):
            if abs(z[k]) < np.inf:
                origin = z[k]
                break
        count, first, second, third, fourth = 0, 0.0, 0.0, 0.0, 0.0
        for k in range(len(z)):
            valid = abs(z[k]) < np.inf
            d = z[k] - origin if valid else 0.0
            count, first, second = count + valid, add(first, d), add(second, d * d)
            third, fourth = add(third, d * d * d), add(fourth, (d * d) * (d * d))
        for k, total in enumerate((origin, float(count), first, second, third, fourth)):
            out[t, k] = total
