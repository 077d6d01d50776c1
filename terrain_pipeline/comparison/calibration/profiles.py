"""Measures of coarse lattices, which may have few points and many voids."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from terrain_pipeline.generators.base import Heights
from terrain_pipeline.generators.landforms.fields import blurred
from terrain_pipeline.statistics.family import Floats

KNOTS = np.linspace(-2, 2, 5)
"""The middles of the classes of height, in standard deviations."""
_SKEW_LAGS = (1, 2, 4)
_LONG_LAGS = (2, 4, 8)
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_NEAREST = [(0, 1), (1, 0), (1, 1), (1, -1)]
_OFFSETS = _NEAREST + [(0, n) for n in _LONG_LAGS] + [(n, 0) for n in _LONG_LAGS]
WEIGHTS = np.array([2] * 4 + [2, 1.4, 1] * 2 + [1] * 10 + [0.3, 0.6, 0.6, 0.6, 0.3])
"""How much each value of `profile` counts. Long lags and classes of height are the least sure."""


def _mean(rows: Heights) -> Floats:
    with np.errstate(invalid="ignore"):  # a lag may be longer than the terrain
        return np.asarray(np.nansum(rows, axis=1, dtype=np.float64) / np.isfinite(rows).sum(axis=1))


def _shifted(z: Heights, down: int, across: int) -> Heights:
    """The height so far from each point, and NaN beyond the edges."""
    reach = max(abs(down), abs(across))
    wide = np.pad(z, reach, constant_values=np.nan)
    return wide[reach + down :, reach + across :][: len(z), : z.shape[1]]


def _bends(z: Heights, down: int, across: int) -> Heights:
    return (_shifted(z, -down, -across) - z) + (_shifted(z, down, across) - z)


def _slopes(z: Heights) -> Heights:
    south, east = (_shifted(z, i, j) - _shifted(z, -i, -j) for i, j in ((1, 0), (0, 1)))
    return np.asarray(np.hypot(south, east))


def profile(lattices: Sequence[Heights], floor: float) -> Floats:
    """Logs of roughness: by direction and lag, its quantiles and the slope's, and by height."""
    bends = np.abs(np.hstack([[_bends(z, *at).ravel() for at in _OFFSETS] for z in lattices]))
    local = [blurred(np.abs(_bends(z, 0, 1)) + np.abs(_bends(z, 1, 0)), 1) for z in lattices]
    slopes = [blurred(_slopes(z), 1) for z in lattices]
    rough, steep, z = (np.concatenate(each, axis=None) for each in (local, slopes, lattices))
    known = np.isfinite(rough + steep + z)
    steep = np.quantile(np.log(steep[known] + floor), _QUANTILES)
    rough, z = np.log(rough[known] + floor), z[known]
    classes = np.searchsorted(np.quantile(z, ndtr(KNOTS[1:] - 0.5)), z)
    with np.errstate(invalid="ignore"):  # rounded heights may leave a class empty
        totals, counts = (np.bincount(classes, each, len(KNOTS)) for each in (rough, None))
        by_height = totals / counts
    return np.concatenate(
        [np.log(_mean(bends) + floor), np.quantile(rough, _QUANTILES), steep, by_height]
    )


def forms(lattices: Sequence[Heights]) -> Floats:
    """What tells ridges and valleys from noise: few pits and peaks, even slopes, sharp crests."""

    def means(z: Heights) -> list[NDArray[Any]]:
        around = [z - _shifted(z, *at) for at in product((-1, 0, 1), repeat=2) if any(at)]
        extremes = (-np.sign(np.max(around, axis=0)), np.sign(np.min(around, axis=0)))
        bends = [_bends(z, 0, n) + _bends(z, n, 0) for n in _SKEW_LAGS]
        # Each is taken against its size nearby, so that no one rough place decides.
        slope, *bends = [each / (blurred(np.abs(each), 4) + 1e-20) for each in (_slopes(z), *bends)]
        return [
            *(6 * (sign + 1) for sign in extremes),
            4 * np.abs(slope - 1),
            *(b**3 / 5 for b in bends),
        ]

    values = np.hstack([np.reshape(means(z), (-1, z.size)) for z in lattices])
    return _mean(values)
