"""Fit the forms above the scale break, on lattices of every so many points of the terrain."""

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from terrain_pipeline.comparison.calibration.profiles import KNOTS, WEIGHTS, forms, profile
from terrain_pipeline.comparison.calibration.tuning import bounded_step
from terrain_pipeline.generators.base import Heights
from terrain_pipeline.generators.landforms.massifs import LEVELS, Massifs
from terrain_pipeline.statistics.family import Floats
from terrain_pipeline.threads import spread

_INCISION, _FILLING, _BREACHING = 0.35, 0.15, 0.75
_SPACINGS = (2, 3, 5, 8)
_EXTENTS = (2, 4, 8, 20)
_SHAPE = (112, 112)
# H, the two parts of the stretch, intermittency, ridges, the asinh of the valley floors, the
# inverse of the steepest slope, and the log of the relief at each knot.
_START = np.array([0.6, 0, 0, 0.2, 0.7, 0, 0.5, 0, 0, 0, 0, 0])
_PULL = np.array([0.3, 0.2, 0.2, 0.2, 1.0, 0.05, 0.1, *[0.1] * 5])
_STEP = np.array([0.1, 0.12, 0.12, 0.12, 0.05, 0.3, 0.12, *[0.15] * 5])
_LOW, _HIGH = ([0.1, -1, -1, 0, 0, -2, 0.02, *[-3] * 5], [0.9, 1, 1, 1.2, 0.9, 3.5, 2.5, *[3] * 5])


def _massifs(values: Floats, sizes: tuple[int, int], aspect: float) -> Massifs:
    hurst, cos, sin, intermittency, ridges, floors, gentleness, *knots = values.tolist()
    factors = np.exp(np.interp(LEVELS, KNOTS, np.subtract(knots, np.mean(knots[1:-1]))))
    stretch, azimuth = math.exp(math.hypot(cos, sin)), math.degrees(math.atan2(sin, cos)) / 2 % 180
    ruggedness = tuple(np.minimum(factors, 50).tolist())
    return Massifs(
        hurst,
        sizes[0],
        stretch,
        azimuth,
        intermittency,
        ruggedness,
        ridges,
        sizes[1],
        math.sinh(floors),
        1 / gentleness,
        _INCISION,
        _FILLING,
        _BREACHING,
        aspect,
    )


def fit_massifs(
    pieces: Sequence[Heights], stride: int, aspect: float, floor: float
) -> tuple[Massifs, float]:
    """The broad forms that have the real profile of roughness, and their amplitude."""
    starts = sorted({0, stride // 2})
    lattices = [z[i::stride, j::stride] for z in pieces for i in starts for j in starts]
    real, real_forms = profile(lattices, floor), forms(lattices)
    weights = np.where(np.isfinite(real), WEIGHTS, 0)

    def gaps(values: Floats, sizes: tuple[int, int]) -> tuple[Floats, float]:
        made = [_massifs(values, sizes, aspect).heights(_SHAPE, 0)]
        gap = np.nan_to_num(real - profile(made, 1e-6))
        shape = np.nan_to_num(real_forms - forms(made))
        level = float(np.average(gap, weights=weights**2))
        # Pulls to the start, and to a straight `ruggedness`, settle what the terrain leaves open.
        pulls = (_PULL * (values - _START), 0.25 * np.diff(values[-len(KNOTS) :], 2))
        return np.concatenate([weights * (gap - level), shape, *pulls]), level

    def slopes_at(values: Floats, sizes: tuple[int, int]) -> Floats:
        moved = [values, *(values + np.diag(_STEP) * np.where(values + _STEP > _HIGH, -1, 1))]
        here, *others = spread(lambda each: gaps(each, sizes)[0], moved)
        return np.asarray((others - here) * np.sign(np.sum(moved[1:] - values, axis=1))[:, None])

    def improved(
        values: Floats, sizes: tuple[int, int], slopes: Floats
    ) -> tuple[float, Floats, tuple[int, int]]:
        """The best of a few Gauss-Newton steps, with its misfit."""
        tried = []
        for _ in range(4):
            gap = gaps(values, sizes)[0]
            tried.append((float(gap @ gap), values, sizes))
            least, most = ((bound - values) / _STEP for bound in (_LOW, _HIGH))
            change = bounded_step(slopes, gap, np.zeros(len(values)), least, most, (0, 1e-3))
            values = np.clip(values + change * _STEP, _LOW, _HIGH)
        return min(tried, key=itemgetter(0))

    values, sizes = _START, (8, 5)
    for axis, choices in ((1, _SPACINGS), (0, _EXTENTS), (1, _SPACINGS)):
        slopes = slopes_at(values, sizes)
        rivals = sorted({sizes, *((sizes[0], n) if axis else (n, sizes[1]) for n in choices)})
        _, values, sizes = min(
            spread(partial(improved, values, slopes=slopes), rivals), key=itemgetter(0)
        )
    return _massifs(values, sizes, aspect), math.exp(gaps(values, sizes)[1])
