"""The spectrum of fractional Brownian terrain that is sampled on a grid."""

import math

import numpy as np

from terrain_pipeline.statistics.family import Floats, Grid

_MAX_IMAGES = 16
_ANGLES = (np.arange(64) + 0.5) * np.pi / 128


def aspect_of(grid: Grid, steps: int) -> float:
    """dy / dx to so many `steps` an octave, so that nearly equal cells share their tables."""
    return float(2 ** (round(math.log2(grid.dy / grid.dx) * steps) / steps))


def aliased_spectrum(hurst: Floats, fy: Floats, fx: Floats, aspect: float, ndim: int) -> Floats:
    """Power as (H, frequency), up to a factor for each H > 0.

    Sampling folds the power law ``f^-(2H + ndim)`` back from beyond the Nyquist frequency. The
    nearest images are summed, and the rest integrated. `fy` and `fx` are in cycles per cell, and
    `aspect` is dy / dx.
    """
    reach_x = min(math.ceil(1 / aspect), _MAX_IMAGES)
    reach_y = min(math.ceil(aspect), _MAX_IMAGES) if ndim == 2 else 0
    twice = 2 * hurst[:, None]
    if ndim == 1:
        reach_x = 4
        tail = 2 * (reach_x + 0.5) ** -twice / twice
    else:
        edge = np.minimum(
            (reach_x + 0.5) / np.cos(_ANGLES), (reach_y + 0.5) / aspect / np.sin(_ANGLES)
        )
        tail = 2 * np.pi * aspect * np.mean(edge**-twice, axis=1, keepdims=True) / twice
    power: Floats = np.repeat(tail, len(fx), axis=1)
    for i in range(-reach_y, reach_y + 1):
        for j in range(-reach_x, reach_x + 1):
            power += np.exp(-(twice + ndim) / 2 * np.log(((fy + i) / aspect) ** 2 + (fx + j) ** 2))
    return power
