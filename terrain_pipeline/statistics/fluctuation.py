"""Fractal dimension by detrended fluctuation analysis.

The RMS height about the best plane in a square window grows as the window's side to the power H.
The heights are the walk itself, so they are not summed first.
"""

import numpy as np

from terrain_pipeline.statistics.differences import FINE, is_rough
from terrain_pipeline.statistics.elevation import MOMENTS
from terrain_pipeline.statistics.estimator import Estimator
from terrain_pipeline.statistics.family import (
    Floats,
    Grid,
    Piece,
    Summary,
)
from terrain_pipeline.statistics.lines import exponent
from terrain_pipeline.statistics.transects import means

_SIDES = (4, 8, 16, 32, 64)


def _sides(grid: Grid) -> tuple[int, ...]:
    """The smallest windows understate the roughness most, so they serve small tiles only."""
    return grid.lags(_SIDES)[-4:]


def _residuals(piece: Piece, side: int) -> Floats:
    """The sum and the count of the squared residuals, in windows that are mostly valid."""
    tall = side if piece.grid.ndim == 2 else 1
    top, left = -piece.top % tall, -piece.left % side
    z = piece.heights[:, top : piece.rows + tall - 1, left : piece.columns + side - 1]
    count, rows, columns = len(z), z.shape[1] // tall, z.shape[2] // side
    z = z[:, : rows * tall, : columns * side].reshape(count, rows, tall, columns, side)
    windows = z.swapaxes(2, 3).reshape(count * rows * columns, tall * side).astype(np.float64)
    valid = np.isfinite(windows)
    used = 2 * valid.sum(axis=1) > tall * side
    valid, windows = valid[used], np.where(valid, windows, np.nan)[used]
    windows = np.where(valid, windows - np.fmin.reduce(windows, axis=1, keepdims=True), 0)

    y, x = np.indices((tall, side)).reshape(2, -1) / side
    basis = np.stack([np.ones_like(x), x, y][: piece.grid.ndim + 1])
    normal = np.einsum("wp,ijp->wij", valid.astype(np.float64), basis[:, None] * basis)
    plane = np.linalg.solve(normal, np.einsum("wp,ip->wi", windows, basis)[..., None])[..., 0]
    residuals = (windows - np.einsum("wi,ip->wp", plane, basis)) * valid
    sums = np.zeros((len(used), 2))
    sums[used, 0] = np.einsum("wp,wp->w", residuals, residuals)
    sums[used, 1] = valid.sum(axis=1)
    return np.asarray(sums.reshape(count, rows * columns, 2).sum(axis=1))


def _summarise(piece: Piece) -> Floats:
    return np.stack([_residuals(piece, side) for side in _sides(piece.grid)], axis=1)


def _dimension(grid: Grid, sums: Floats, fine: Floats, moments: Floats) -> Floats:
    dimension = grid.ndim + 1 - exponent(_sides(grid), means(sums)) / 2
    return np.where(is_rough(fine, moments), dimension, np.nan)


DFA = Estimator((1, 2), (Summary(_summarise, halo=_SIDES[-1]), FINE, MOMENTS), _dimension)
