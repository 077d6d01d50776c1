"""Subdivision that stops early, which leaves a lattice of points among NaN."""

from collections.abc import Callable

import numpy as np

from terrain_pipeline.generators.base import Heights


def fill_lattice(
    out: Heights,
    origin: tuple[int, int],
    strides: tuple[int, int],
    subdivide: Callable[[Heights, tuple[int, int]], None],
) -> None:
    """Set the points of the window `out` that lie `strides` apart, and make the others NaN.

    `subdivide` fills a contiguous window of that lattice, given where in the lattice it starts.
    """
    (top, left), (down, across) = origin, strides
    picks = slice(-top % down, None, down), slice(-left % across, None, across)
    out[:] = np.nan
    lattice = out[:, *picks[: out.ndim - 1]]
    if lattice.size:
        points = np.empty(lattice.shape, np.float32)
        subdivide(points, (-(-top // down), -(-left // across)))
        lattice[:] = points
