"""Cut a raster into pieces. The cuts depend on its shape alone, never on chunks or threads."""

from itertools import pairwise
from typing import Any, NamedTuple

from numpy.typing import NDArray

from terrain_pipeline.statistics.family import Grid, Piece, as_heights


class Cut(NamedTuple):
    """The rows and columns that a piece owns."""

    top: int
    left: int
    rows: int
    columns: int

    def window(self, halo: int) -> tuple[slice, slice]:
        return (
            slice(self.top, self.top + self.rows + halo),
            slice(self.left, self.left + self.columns + halo),
        )

    def piece(self, heights: NDArray[Any], grid: Grid) -> Piece:
        """The piece made of `heights`, which are the tiles' `window`."""
        return Piece(as_heights(heights), self.rows, self.columns, self.top, self.left, grid)


def cuts(grid: Grid, side: int) -> list[Cut]:
    """The fewest even pieces of at most `side` a side. The last is the largest."""
    across = _spans(grid.columns, side if grid.ndim == 2 else side**2)
    return [
        Cut(top, left, bottom - top, right - left)
        for top, bottom in _spans(grid.rows, side)
        for left, right in across
    ]


def _spans(length: int, longest: int) -> list[tuple[int, int]]:
    count = -(-length // longest)
    return list(pairwise(length * k // count for k in range(count + 1)))
