"""The kernel of gradient noise, on a lattice of squares (Perlin) or of triangles (simplex).

Both lattices have rows that run east, so a pixel depends on two lattice rows and on two points in
each. All that depends on the column alone is worked out once for a lattice row, and serves every
row of pixels beside it.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, int64, uint32, uint64
from numpy.typing import NDArray

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.noise import hash_column, level_key, mix
from terrain_pipeline.generators.portable import power
from terrain_pipeline.kernels import inline, kernel

# The simplex lattice that comes of skewing unit squares. A point's reach is a triangle's height.
TRIANGLE_SIDE, TRIANGLE_HEIGHT = math.sqrt(2 / 3), math.sqrt(1 / 2)

# With unit gradients, these are the inverses of the largest value that an octave can take.
_PERLIN_SCALE, _SIMPLEX_SCALE = math.sqrt(2), 99.204
_COS, _SIN = math.sqrt(2 + math.sqrt(2)) / 2, math.sqrt(2 - math.sqrt(2)) / 2

# A block of pixels stays in the cache while the octaves are added to it.
_BLOCK_ROWS, _BLOCK_COLUMNS, _LANES = 272, 384, 16


def sum_octaves(
    out: Heights,
    origin: tuple[int, int],
    batch: Batch,
    ladder: NDArray[np.float64],
    periods: tuple[int, int],
    triangular: bool,
) -> None:
    """Fill `out` with the window at `origin`, for the octaves of `Octaves._ladder`."""
    rows, columns = min(out.shape[1], _BLOCK_ROWS), min(out.shape[2], _BLOCK_COLUMNS)
    pitch = -(-columns // _LANES) * _LANES
    block = np.empty((rows, pitch), float32)
    # For the even and the odd lattice row: each column's points, fraction, and six terms.
    tables = np.empty((2, 2, pitch), int32), np.empty((2, pitch), float32)
    terms = np.empty((2, 6, pitch), float32)
    tiles = batch.hurst, batch.seed, batch.relief
    # numba compiles no branch that an argument of None rules out.
    lattice = (None, True) if triangular else (True, None)
    _sum(out, origin, *tiles, ladder, periods, *lattice, block, *tables, terms)


@inline
def _position(cell: float, frequency: float, period: int) -> float:
    """Where a cell's centre lies on the lattice."""
    if period:
        cell -= period * np.floor(cell / period)
    return (cell + 0.5) * frequency


@inline
def gradient(key: uint64, point: int32) -> tuple[Any, Any]:
    """One of eight unit vectors, 45 degrees apart and none along an axis, as (east, south)."""
    bits = int32(hash_column(key, point))
    steep = np.bitwise_and(bits, int32(1 << 29)) != int32(0)
    east, south = (float32(_SIN), float32(_COS)) if steep else (float32(_COS), float32(_SIN))
    return -east if bits < int32(0) else east, -south if int32(bits << 1) < int32(0) else south


@inline
def _fade(t: Any) -> Any:
    return t * t * t * (t * (t * float32(6) - float32(15)) + float32(10))


@inline
def _reach(room: Any, squared: Any) -> Any:
    """``max(0, 1/2 - distance^2)^4``, where `room` is 1/2 less the square of the distance east."""
    t = room - squared
    t = t if t > float32(0) else float32(0)
    return (t * t) * (t * t)


@kernel
def _sum(
    out: Heights,
    origin: tuple[int, int],
    hurst: NDArray[np.float64],
    seed: NDArray[np.int64],
    relief: NDArray[np.float64],
    ladder: NDArray[np.float64],
    periods: tuple[int, int],
    squares: Any,
    triangles: Any,
    block: Heights,
    points: NDArray[int32],
    fractions: Heights,
    terms: Heights,
) -> None:
    scale = _PERLIN_SCALE if triangles is None else _SIMPLEX_SCALE
    for t in range(out.shape[0]):
        for top in range(0, out.shape[1], _BLOCK_ROWS):
            for left in range(0, out.shape[2], _BLOCK_COLUMNS):
                rows = min(_BLOCK_ROWS, out.shape[1] - top)
                columns = min(_BLOCK_COLUMNS, out.shape[2] - left)
                for i in range(rows):
                    for j in range(block.shape[1]):
                        block[i, j] = 0
                for octave in range(len(ladder)):
                    key = level_key(seed[t], int64(ladder[octave, 0]))
                    amplitude = scale * relief[t] * power(ladder[octave, 1], hurst[t])
                    down, across = ladder[octave, 2], ladder[octave, 3]
                    # Whole cells of shift keep the octaves' lattice points from coinciding.
                    y = origin[0] + top + np.floor(uint32(key) * 2.0**-32 / down)
                    x = origin[1] + left + np.floor((key >> uint64(32)) * 2.0**-32 / across)
                    _locate(points, fractions, x, across, periods[1], triangles)
                    _add_octave(
                        block[:rows], (columns + _LANES - 1) & -_LANES, y, down, periods[0], key,
                        float32(amplitude), points, fractions, terms, squares, triangles,
                    )  # fmt: skip
                for i in range(rows):
                    line = out[t, top + i, left:]
                    for j in range(columns):
                        line[j] = block[i, j]


@inline
def _locate(
    points: NDArray[int32], fractions: Heights, x: float, across: float, period: int, triangles: Any
) -> None:
    """Find the lattice points west and east of each column from `x` on, and how far between."""
    count = np.floor(period * across + 0.5)
    for odd in range(2):
        stagger = 0.0 if triangles is None else 0.5 * odd
        for j in range(fractions.shape[1]):
            position = _position(x + j, across, period) + stagger
            west = np.floor(position)
            points[odd, 0, j] = int64(west)
            points[odd, 1, j] = 0 if west + 1 == count else int64(west) + 1
            fractions[odd, j] = position - west


@inline
def _add_octave(
    block: Heights,
    columns: int,
    y: float,
    down: float,
    period: int,
    key: uint64,
    amplitude: float32,
    points: NDArray[int32],
    fractions: Heights,
    terms: Heights,
    squares: Any,
    triangles: Any,
) -> None:
    """Add one octave to a block whose first row is `y`."""
    one, half = float32(1), float32(0.5)
    side, height = float32(TRIANGLE_SIDE), float32(TRIANGLE_HEIGHT)
    count = int64(period * down + 0.5)
    held = -2
    for i in range(block.shape[0]):
        position = _position(y + i, down, period)
        north = int64(position)
        for row in range(
            north + (2 if north == held else 1 if north == held + 1 else 0), north + 2
        ):
            odd, row_key = row & 1, mix(key, 0 if row == count else row)
            for j in range(columns):
                west_x, west_y = gradient(row_key, points[odd, 0, j])
                east_x, east_y = gradient(row_key, points[odd, 1, j])
                f = fractions[odd, j]
                if squares is not None:
                    s, west = _fade(f), west_x * f
                    terms[odd, 0, j] = west + s * (east_x * (f - one) - west)
                    terms[odd, 1, j] = west_y + s * (east_y - west_y)
                if triangles is not None:
                    west, east = f * side, (f - one) * side
                    terms[odd, 0, j], terms[odd, 3, j] = west_x * west, east_x * east
                    terms[odd, 1, j], terms[odd, 4, j] = west_y, east_y
                    terms[odd, 2, j], terms[odd, 5, j] = half - west * west, half - east * east
        held = north

        a, b, f = north & 1, ~north & 1, float32(position - north)
        if squares is not None:
            lower = amplitude * _fade(f)
            upper = amplitude - lower
            for j in range(columns):
                above = terms[a, 0, j] + terms[a, 1, j] * f
                below = terms[b, 0, j] + terms[b, 1, j] * (f - one)
                block[i, j] += upper * above + lower * below
        if triangles is not None:
            p, q = f * height, (f - one) * height
            for j in range(columns):
                total = _reach(terms[a, 2, j], p * p) * (terms[a, 0, j] + terms[a, 1, j] * p)
                total += _reach(terms[a, 5, j], p * p) * (terms[a, 3, j] + terms[a, 4, j] * p)
                total += _reach(terms[b, 2, j], q * q) * (terms[b, 0, j] + terms[b, 1, j] * q)
                total += _reach(terms[b, 5, j], q * q) * (terms[b, 3, j] + terms[b, 4, j] * q)
                block[i, j] += amplitude * total
