"""Differences along rows and columns, for statistics that treat each line on its own."""

import numpy as np

from terrain_pipeline.statistics.family import (
    Floats,
    Grid,
    Heights,
    Piece,
)

# The axes of a piece's heights.
Y, X = 1, 2


def axes(grid: Grid) -> tuple[int, ...]:
    return (X, Y)[: grid.ndim]


def shifted(piece: Piece, down: int, across: int, reach: tuple[int, int]) -> Heights:
    """One point of each stencil that the piece owns, which spans `reach` rows and columns."""
    _, height, width = piece.heights.shape
    rows = max(0, min(piece.rows, height - reach[0]))
    columns = max(0, min(piece.columns, width - reach[1]))
    return piece.heights[:, down : down + rows, across : across + columns]


def differences(piece: Piece, axis: int, lag: int, order: int) -> Heights:
    """The first or second differences along `axis` that the piece owns."""
    down, across = lag * (axis == Y), lag * (axis == X)
    reach = (order * down, order * across)
    a, b, *c = (shifted(piece, k * down, k * across, reach) for k in range(order + 1))
    return (a - b) + (c[0] - b) if c else b - a


def totals(values: Heights, axis: int | tuple[int, int] = (Y, X)) -> Floats:
    """The sum and the count of the finite `values` over `axis`, along a new last axis."""
    valid = np.isfinite(values)
    if valid.all():
        total = values.sum(axis=axis, dtype=np.float64)
        return np.stack([total, np.full_like(total, np.prod(np.take(values.shape, axis)))], -1)
    total = np.where(valid, values, 0).sum(axis=axis, dtype=np.float64)
    return np.stack([total, valid.sum(axis=axis)], axis=-1)


def line_totals(piece: Piece, values: Heights, axis: int) -> Floats:
    """`totals` over `axis`, for each line of the whole tile; 0 for lines outside the piece."""
    grid, sums = piece.grid, totals(values, axis)
    first, lines = (piece.top, grid.rows) if axis == X else (piece.left, grid.columns)
    out = np.zeros((len(values), lines, 2))
    out[:, first : first + sums.shape[1]] = sums
    return out


def means(sums: Floats) -> Floats:
    """The means from `totals`."""
    return sums[..., 0] / sums[..., 1]
