"""Pits and peaks: points below, or above, all their neighbours."""

from functools import reduce

import numpy as np

from terrain_pipeline.statistics.family import (
    Family,
    Floats,
    Grid,
    Piece,
    Statistic,
    Summary,
    Values,
)


def _describe(grid: Grid) -> dict[str, Statistic]:
    return {
        "pit_density": Statistic("pits per cell"),
        "peak_density": Statistic("peaks per cell"),
    }


def _count(piece: Piece) -> Floats:
    z = piece.heights[:, : piece.rows + 2, : piece.columns + 2]
    inner = slice(1, -1) if piece.grid.ndim == 2 else slice(None)
    centre, around = z[:, inner, 1:-1], [z[:, inner, :-2], z[:, inner, 2:]]
    if piece.grid.ndim == 2:
        shifts = (slice(-2), slice(1, -1), slice(2, None))
        around += [z[:, rows, columns] for rows in shifts[::2] for columns in shifts]
    low, high = reduce(np.minimum, around), reduce(np.maximum, around)
    valid = np.isfinite(low + high + centre)
    marks = (valid & (centre < low), valid & (centre > high), valid)
    counts = [[np.count_nonzero(tile) for tile in mark] for mark in marks]
    return np.array(counts, np.float64).T


def _finish(grid: Grid, counts: Floats) -> Values:
    pits, peaks, points = counts.T
    return {"pit_density": pits / points, "peak_density": peaks / points}


FAMILY = Family(_describe, (Summary(_count, halo=2),), _finish)
