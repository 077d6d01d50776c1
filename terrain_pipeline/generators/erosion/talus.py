"""Slopes that are too steep to stand."""

import math

import numpy as np
from numpy import uint64

from terrain_pipeline.generators.portable import Floats
from terrain_pipeline.kernels import inline, kernel

# The rows in a band. The CPU fetches only so many ahead, which counts beyond its cache.
_BAND, _LARGE_BAND, _LARGE = 32, 16, 2**20


@kernel
def collapse(z: Floats, rise_y: float, rise_x: float) -> None:
    """Lower each point to the talus slope above its neighbours, sweeping from each corner in turn.

    The slope is that of the plane through the lower neighbour on each axis. A limit on the slope
    to the receiver would leave facets that face eight ways.

    A sweep moves a diagonal front along each band of rows. That gives what reading order would,
    but the points of a front do not wait for each other's square roots.
    """
    rows, width = z.shape
    flat, steep = z.reshape(z.size), np.empty(_BAND, uint64)
    tall = _BAND if z.size < _LARGE else _LARGE_BAND
    yy, xx = rise_y * rise_y, rise_x * rise_x
    for sweep in range(4):
        top, down = (width, width) if sweep & 1 else ((rows - 2) * width, -width)
        left, across = (1, 1) if sweep & 2 else (width - 2, -1)
        for band in range(0, rows - 2, tall):
            height = min(tall, rows - 2 - band)
            for front in range(width + height - 3):
                first, count = top + band * down + left + front * across, uint64(0)
                for k in range(max(0, front - width + 3), min(height, front + 1)):
                    cell = steep[count] = uint64(first + k * (down - across))
                    a, b = _lower(flat, cell, width), _lower(flat, cell, 1)
                    over_a, over_b = (
                        flat[cell] - min(a, flat[cell]),
                        flat[cell] - min(b, flat[cell]),
                    )
                    count += uint64(over_a * over_a * xx + over_b * over_b * yy > xx * yy)
                for k in range(count):
                    a, b = _lower(flat, steep[k], width), _lower(flat, steep[k], 1)
                    root = rise_y * rise_x * math.sqrt(abs(xx + yy - (a - b) * (a - b)))
                    plane, ramp = a + ((b - a) * yy + root) / (xx + yy), min(a + rise_y, b + rise_x)
                    flat[steep[k]] = ramp if (b >= a + rise_y) | (a >= b + rise_x) else plane


@inline
def _lower(flat: Floats, cell: uint64, step: int) -> float:
    before, after = flat[cell - uint64(step)], flat[cell + uint64(step)]
    return float(before if before < after else after)
