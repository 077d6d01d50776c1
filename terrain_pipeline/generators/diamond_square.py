"""Diamond-square subdivision (Fournier, Fussell and Carpenter, 1982).

Each level is a compact array of only the points that the window asked for depends on. It is
refined a row at a time, so that every loop runs over contiguous memory.
"""

from typing import Annotated, Literal

import numpy as np
from numpy import float32
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from terrain_pipeline.generators.base import Batch, Generator, Heights
from terrain_pipeline.generators.geometry import MAX_LENGTH, Geometry
from terrain_pipeline.generators.noise import NO_WRAP, gaussian_rows, level_key, mix, uniform_row
from terrain_pipeline.generators.portable import exp2, power
from terrain_pipeline.kernels import inline, kernel
from terrain_pipeline.validation import AnyCase, Integer, Number, as_list

Height = Annotated[Number, Field(ge=-MAX_LENGTH, le=MAX_LENGTH)]
Corners = Annotated[tuple[Height, ...], Field(min_length=4, max_length=4), BeforeValidator(as_list)]


class DiamondSquare(Generator):
    """The classic: means of squares, then of diamonds, each plus a random offset.

    A tile is the north-west window of the next grid of 2^n + 1 points a side. The offsets' range
    r starts at `relief` on that whole grid, and is multiplied by 2^-H after each pass.
    """

    name = "diamond_square"
    version = 1

    corners: Corners | None = None
    """Heights in metres of the NW, NE, SW and SE corners. By default they are drawn in +-r."""
    boundary: Annotated[Literal["clamp", "wrap"], AnyCase] = "clamp"
    """`clamp` averages the three neighbours on a border; `wrap` repeats without a seam."""
    noise: Annotated[Literal["uniform", "gaussian"], AnyCase] = "uniform"
    """Offsets are `uniform` in +-r, or `gaussian` with a standard deviation of r."""
    steps: Annotated[Integer, Field(ge=0)] | None = None
    """Stop after this many diamond or square steps, and leave the unset points NaN."""

    @property
    def windowed(self) -> bool:
        return True

    def check(self, geometry: Geometry) -> None:
        side = 2**geometry.levels
        size = " x ".join(map(str, geometry.size))
        whole = geometry.size == (side + 1, side + 1)
        if self.corners is not None and not whole:
            raise ValueError(f"size {size} does not fit corners on {self.name}: use {side + 1}")
        if self.boundary == "wrap":
            if not whole and geometry.size != (side, side) and geometry.size != (2, 2):
                raise ValueError(
                    f"size {size} does not fit boundary=wrap on {self.name}: "
                    f"use {side} or {side + 1}"
                )
            if self.corners is not None and len(set(self.corners)) > 1:
                raise ValueError("corners must all be equal with boundary=wrap, where they meet")

    def fill(self, out: Heights, batch: Batch, origin: tuple[int, int]) -> None:
        levels = batch.geometry.levels
        if self.steps is None or self.steps >= 2 * levels:
            self._subdivide(out, batch, origin, levels)
            return
        passes = (self.steps + 1) // 2
        stride = 2 ** (levels - passes)
        top, left = (-(-start // stride) for start in origin)
        out[:] = np.nan
        lattice = out[:, top * stride - origin[0] :: stride, left * stride - origin[1] :: stride]
        if lattice.size:
            points = np.empty(lattice.shape, float32)
            self._subdivide(points, batch, (top, left), passes)
            if self.steps % 2:  # the last pass has set its centres, and not yet its edges
                rows, columns = np.indices(points.shape[1:], sparse=True)
                points[:, (top + rows + left + columns) % 2 == 1] = np.nan
            lattice[:] = points

    def _subdivide(self, out: Heights, batch: Batch, origin: tuple[int, int], passes: int) -> None:
        side = 2**batch.geometry.levels
        _tiles(
            out,
            *origin,
            passes,
            batch.hurst,
            batch.seed,
            batch.relief,
            side / batch.geometry.relief_cells(side),
            np.array(self.corners or (), float32),
            self.boundary == "wrap",
            self.noise == "gaussian",
        )


@inline
def _offsets(
    first: Heights, second: Heights, key: np.uint64, start: int, mask: int, gaussian: bool
) -> None:
    """Unit offsets for two rows of points."""
    if gaussian:
        gaussian_rows(first, second, key, start, mask)
    else:
        uniform_row(first, key, start, mask)
        uniform_row(second, mix(key, 0), start, mask)


@inline
def _centres(out: Heights, north: Heights, south: Heights, offsets: Heights, r: float32) -> None:
    for j in range(out.size):
        total = (north[j] + north[j + 1]) + (south[j] + south[j + 1])
        out[j] = total * float32(0.25) + r * offsets[j]


@kernel
def _refine(
    fine: Heights,
    top: int,
    left: int,
    coarse: Heights,
    side: int,
    key: np.uint64,
    r: float32,
    wrap: bool,
    gaussian: bool,
    scratch: Heights,
) -> None:
    """One pass over a grid of `side` squares a side, for the window `fine` at (top, left).

    `coarse` starts one point north and west of the square that holds that corner. Its points
    beyond a clamped border are never used for points within it.
    """
    row0, column0 = (top >> 1) - 1, (left >> 1) - 1
    n = coarse.shape[1] - 2
    mask = side - 1 if wrap else NO_WRAP
    above, below, spare = scratch[0, : n + 1], scratch[1, : n + 1], scratch[2, : n + 1]
    across, down, offsets = scratch[3, :n], scratch[4, :n], scratch[5, : n + 1]
    line = scratch[6, : 2 * n]
    quarter, third = float32(0.25), float32(1 / 3)

    for i in range(coarse.shape[0] - 1):
        row = row0 + i
        north, south = coarse[i], coarse[i + 1]
        above, below = below, above
        if gaussian:
            gaussian_rows(offsets, spare, mix(key, 2 * (row & mask) + 1), column0, mask)
        else:
            uniform_row(offsets, mix(key, 2 * (row & mask) + 1), column0, mask)
        _centres(below, north, south, offsets, r)
        if not wrap and not 0 <= row < side:
            below[:] = 0
        if i == 0:
            continue
        _offsets(across, down, mix(key, 2 * (row & mask)), column0 + 1, mask, gaussian)

        y = 2 * row - top
        if y >= 0:
            weight = third if not wrap and (row == 0 or row == side) else quarter
            for j in range(n):
                total = (north[j + 1] + north[j + 2]) + (above[j + 1] + below[j + 1])
                line[2 * j] = north[j + 1]
                line[2 * j + 1] = total * weight + r * across[j]
            _copy(fine[y], line[left & 1 :])
        if y + 1 < fine.shape[0]:
            for j in range(n):
                total = (north[j + 1] + south[j + 1]) + (below[j] + below[j + 1])
                line[2 * j] = total * quarter + r * down[j]
                line[2 * j + 1] = below[j + 1]
            for border in (0, side):
                j = border - column0 - 1
                if not wrap and 0 <= j < n:
                    total = (north[j + 1] + south[j + 1]) + below[j + 1 if border == 0 else j]
                    line[2 * j] = total * third + r * down[j]
            _copy(fine[y + 1], line[left & 1 :])


@inline
def _copy(out: Heights, source: Heights) -> None:
    """A plain loop, since numba's slice assignment does not vectorise."""
    for j in range(out.size):
        out[j] = source[j]


@kernel
def _tiles(
    out: Heights,
    top: int,
    left: int,
    passes: int,
    hurst: NDArray[np.float64],
    seed: NDArray[np.int64],
    relief: NDArray[np.float64],
    width: float,
    corners: Heights,
    wrap: bool,
    gaussian: bool,
) -> None:
    """Fill a window of each tile. `width` is that of the whole grid, in relief lengths."""
    # The first and last row and column that each level must hold.
    windows = np.empty((passes + 1, 4), np.int64)
    windows[passes, 0], windows[passes, 1] = top, top + out.shape[1] - 1
    windows[passes, 2], windows[passes, 3] = left, left + out.shape[2] - 1
    for level in range(passes, 0, -1):
        for k in range(4):
            windows[level - 1, k] = (windows[level, k] >> 1) + (1 if k % 2 else -1)
    largest = (out.shape[1] // 2 + 6) * (out.shape[2] // 2 + 6)
    buffers = np.empty((2, largest), float32)
    scratch = np.empty((7, out.shape[2] + 16), float32)
    drawn = np.empty((2, 2), float32)

    for t in range(out.shape[0]):
        r = relief[t] * power(width, hurst[t])
        _offsets(drawn[0], drawn[1], level_key(seed[t], 0), 0, NO_WRAP, gaussian)
        coarse = out[t]
        for level in range(passes + 1):
            row, column = windows[level, 0], windows[level, 2]
            rows, columns = windows[level, 1] - row + 1, windows[level, 3] - column + 1
            if level == passes:
                fine = out[t]
            else:
                fine = buffers[level % 2, : rows * columns].reshape(rows, columns)
            if level == 0:
                for i in range(rows):
                    for j in range(columns):
                        y, x = (0, 0) if wrap else ((row + i) & 1, (column + j) & 1)
                        fine[i, j] = (
                            corners[2 * y + x] if corners.size else float32(r) * drawn[y, x]
                        )
            else:
                key, side = level_key(seed[t], level), 1 << (level - 1)
                _refine(fine, row, column, coarse, side, key, float32(r), wrap, gaussian, scratch)
                r *= exp2(-hurst[t])
            coarse = fine
