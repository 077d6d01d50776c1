"""Fractal dimension by counting the boxes that a surface, or its contours, pass through.

A box of any size is sampled at the same number of points. Taking every point in it would find
more detail in large boxes than in small ones, and read rough terrain as much smoother than it is.
Counts are averaged over all placings of the boxes.
"""

from functools import reduce

import numpy as np

from terrain_pipeline.statistics.estimator import Estimator
from terrain_pipeline.statistics.family import (
    Floats,
    Grid,
    Piece,
    Summary,
)
from terrain_pipeline.statistics.lines import exponent
from terrain_pipeline.statistics.transects import means, shifted, totals

_STRIDES = (1, 2, 4, 8)


def _estimator(
    ndims: tuple[int, ...], points: int, codimension: int, level: float | None
) -> Estimator:
    """Boxes of so many `points` a side. Each counts its span of heights, or crossing `level`."""

    def count(piece: Piece, stride: int) -> Floats:
        across = range(0, points * stride, stride)
        down = across if piece.grid.ndim == 2 else range(1)
        samples = [shifted(piece, i, j, (down[-1], across[-1])) for i in down for j in across]
        low, high = reduce(np.minimum, samples), reduce(np.maximum, samples)
        span = high - low
        if level is None:
            return totals(span)
        return totals(span * 0 + ((low < np.float64(level)) & (high >= np.float64(level))))

    def summarise(piece: Piece) -> Floats:
        return np.stack([count(piece, stride) for stride in piece.grid.lags(_STRIDES)], axis=1)

    def dimension(grid: Grid, sums: Floats) -> Floats:
        return grid.ndim + 1 - codimension - exponent(grid.lags(_STRIDES), means(sums))

    return Estimator(ndims, (Summary(summarise, halo=points * _STRIDES[-1]),), dimension)


BOX_COUNTING = _estimator((1, 2), points=3, codimension=0, level=None)


def coastline(level: float | None) -> Estimator:
    """The contour at `level`; or all contours, which cross a box in proportion to its span."""
    return _estimator((2,), points=2, codimension=1, level=level)
