"""What a sensor's smoothing or noise has done to a structure function.

Both change the mean squared second difference by an amount that hardly fades with the lag, so
longer lags alone are no cure. A Gaussian blur, white noise or both are fitted, at the finest three
octaves that they explain, and taken off.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtri, gamma, hyp1f1

from terrain_pipeline.statistics.family import Floats, Integers

_BLUR, _NOISE = 2, 3
# The accounts to try: the lag from which each holds, since a resampling filter is Gaussian only
# from a distance, and its rival sets of effects.
_SINGLE, _BOTH = ((_BLUR,), (_NOISE,)), ((_BLUR, _NOISE),)
_ACCOUNTS = ((1, _SINGLE), (2, _SINGLE), (1, _BOTH), (2, _BOTH), (4, _SINGLE))
# No model is exact on a huge raster, so a second round allows it this relative error at each lag.
_MODEL_ERRORS = (0, 0.003)
# How far local H at the finest octave may be below and above what the sensor implies. Without
# this, a wide blur would explain away any terrain that curves. Filters with sharp edges read high.
_BELOW, _ABOVE = 0.1, 0.4
_SPAN = 8
# The range of local H over the finest three octaves below which no sensor is looked for.
_STRAIGHT = 0.012
# The log amplitude, H, the blur in cells, and the noise as a share of the amplitude.
_LOWEST, _GUESS, _HIGHEST = np.array([[-50, 0.02, 1e-3, 0], [0, 0.5, 0.5, 0.1], [50, 1.9, 2, 1e4]])
_ASYMPTOTIC = 200.0
# As measured after blurs of half a cell to one cell: see docs/scripts/estimators.py.
_BLUR_DOUBT = 0.01


class Sensor(NamedTuple):
    """What a sensor adds to the structure function, as fitted at the lags `start` to `end`."""

    start: int
    end: int
    blur: float
    """A standard deviation in cells."""
    noise: float
    """A standard deviation in metres."""
    excess: Floats
    """At each lag, and 0 below `start`."""
    response: Floats
    """How `excess` changes with the log of the structure function at each lag."""

    @property
    def doubt(self) -> float:
        """The error in H that is left because no real filter is a continuous Gaussian."""
        return _BLUR_DOUBT * min(2 * self.blur, 1)


def _blurred(lags: Floats, hurst: float, blur: float, ndim: int) -> Floats:
    """The structure function after a Gaussian blur, where the terrain's own is 1 at lag 1.

    A blurred power of distance is a moment of the noncentral chi distribution.
    """
    if blur == 0:
        return np.power(lags, 2 * hurst)
    hurst += 1e-6 * (abs(hurst - 1) < 1e-7)  # the limit at 1 is finite, and the formula 0 / 0
    spread = 4 * blur**2
    near, far, none = (_moment((k * lags) ** 2 / spread, hurst, ndim / 2) for k in (1, 2, 0))
    return np.asarray(spread**hurst * (4 * near - far - 3 * none) / (4 - 4**hurst), np.float64)


def _moment(z: Floats, h: float, b: float) -> Floats:
    """``1F1(-h; b; -z) Gamma(h + b) / Gamma(b)``. SciPy's can take seconds where z is large."""
    far = np.maximum(z, _ASYMPTOTIC)
    series = far**h * (1 + h * (h + b - 1) / far * (1 + (h - 1) * (h + b - 2) / (2 * far)))
    near = hyp1f1(-h, b, -np.minimum(z, _ASYMPTOTIC)) * gamma(h + b) / gamma(b)
    return np.asarray(np.where(z < _ASYMPTOTIC, near, series), np.float64)


def _fit(
    lags: Integers,
    values: Floats,
    covariance: Floats,
    ndim: int,
    start: int,
    effects: tuple[int, ...],
) -> tuple[float, float, Sensor]:
    """Fit a sensor that has those `effects` alone.

    Returns chi-squared, how far the finest octave's local H is above the model's, and the sensor.
    """
    inside = (lags >= start) & (lags <= _SPAN * start)
    part, lengths = covariance[np.ix_(inside, inside)], lags.astype(np.float64)
    whiten = np.linalg.inv(np.linalg.cholesky(part))
    free, unit = [0, 1, *effects], values[inside][0] / start

    def parameters(some: Floats) -> Floats:
        every = np.zeros(len(_GUESS))
        every[free] = some
        every[0] = unit * math.exp(every[0])
        return every

    def residuals(some: Floats) -> Floats:
        amplitude, hurst, blur, noise = parameters(some)
        model = amplitude * (_blurred(lengths[inside], hurst, blur, ndim) + noise)
        return np.asarray(whiten @ np.log(model / values[inside]))

    def excess(some: Floats) -> Floats:
        amplitude, hurst, blur, noise = parameters(some)
        change = _blurred(lengths, hurst, blur, ndim) + noise - lengths ** (2 * hurst)
        return np.where(lags >= start, amplitude * change, 0)

    bounds = (_LOWEST[free], _HIGHEST[free])
    found = least_squares(residuals, _GUESS[free], bounds=bounds, x_scale="jac", max_nfev=60)
    added = excess(found.x)
    slopes = [(excess(found.x + step) - added) / 1e-5 for step in 1e-5 * np.eye(len(free))]
    response = np.zeros((len(lags), len(lags)))
    response[:, inside] = np.transpose(slopes) @ np.linalg.pinv(found.jac) @ whiten
    amplitude, hurst, blur, noise = parameters(found.x)
    finest = (_blurred(lengths[:2], hurst, blur, ndim) + noise) / values[:2]
    # White noise adds six times its variance to a squared second difference.
    deviation = math.sqrt(amplitude * noise / 6)
    sensor = Sensor(start, lags[inside][-1], blur, deviation, added, response)
    return 2 * found.cost, math.log(finest[0] / finest[1], 4), sensor


def _line_misfit(lags: Integers, values: Floats, covariance: Floats) -> float:
    inside = lags <= _SPAN
    whiten = np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(inside, inside)]))
    design = np.stack([np.ones(inside.sum()), np.log(lags[inside])], axis=1)
    return float(np.linalg.lstsq(whiten @ design, whiten @ np.log(values[inside]))[1][0])


def find_sensor(lags: Integers, values: Floats, covariance: Floats, ndim: int) -> Sensor | None:
    """The simplest account of the finest lags of the structure function `values`, if any."""
    if not {1, 2, 3, 4, 6, 8} <= set(lags.tolist()):
        return None
    # At a low H, noise looks much like the terrain, so a trace of a bend is no evidence of it.
    if np.ptp(np.diff(np.log(values[np.isin(lags, (1, 2, 4, 8))]))) / math.log(4) < _STRAIGHT:
        return None
    straight, gain = _line_misfit(lags, values, covariance), chdtri(1, 0.005)
    if straight < gain:  # even a perfect fit of a sensor would gain too little on the line
        return None
    for error, (start, rivals) in product(_MODEL_ERRORS, _ACCOUNTS):
        count = np.sum((lags >= start) & (lags <= _SPAN * start))
        if (freedom := count - 2 - len(rivals[0])) < 2:
            continue
        allowed = covariance + error**2 * np.eye(len(lags))
        fits = [_fit(lags, values, allowed, ndim, start, effects) for effects in rivals]
        misfit, above, sensor = min(fits, key=lambda fit: fit[0])
        needless = straight < min(misfit + gain, chdtri(count - 2, 0.001))
        if start == 1 and needless:
            return None
        explains = misfit < chdtri(freedom, 0.01) and -_BELOW <= above <= _ABOVE
        if explains and np.all(sensor.excess < values):
            return sensor
    return None
