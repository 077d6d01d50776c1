"""Find the range of scales over which a structure function is one power law."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from terrain_pipeline.statistics.family import Floats, Integers
from terrain_pipeline.statistics.sensor import Sensor

_TOLERANCE = 0.1
_FEWEST_OCTAVES = 2
# An H nearer than this to 0 is that of uncorrelated heights.
_LEAST_HURST = 0.025
# The variances to try adding to every octave's.
_SCATTER = np.append(0, np.geomspace(1e-4, 1, 60))[:, None] ** 2


def octaves_in(lags: Integers) -> Integers:
    """Those of `lags` whose doubles are among them too."""
    return lags.compress((2 * lags[:, None] == lags).any(axis=1))


class Fit(NamedTuple):
    """One H over the lags from `low` to `high`, and the change of local H per octave."""

    low: int
    high: int
    hurst: float
    error: float
    drift: float
    steady: bool

    @property
    def regime(self) -> str:
        if not self.steady:
            return "curved"
        if self.hurst > 1 + 2 * self.error:
            return "smooth"
        return "fractal" if self.hurst > _LEAST_HURST else "uncorrelated"


@dataclass(frozen=True)
class Curve:
    """Local H over the octave from each of `lags`, and its covariance."""

    lags: Integers
    hurst: Floats
    covariance: Floats

    @classmethod
    def of(cls, lags: Integers, logs: Floats, covariance: Floats) -> "Curve":
        """From the log of a structure function at `lags`, and its covariance."""
        lower = octaves_in(lags)
        steps = ((lags == 2 * lower[:, None]) * 1.0 - (lags == lower[:, None])) / math.log(4)
        return cls(lower, steps @ logs, steps @ covariance @ steps.T)

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def fit(self, low: int, high: int) -> Fit:
        """Generalised least squares over the octaves that lie between those lags.

        Where local H scatters more than chance allows, that scatter is added to every octave's
        variance. It widens the error, and stops the finest octave from outweighing the rest.
        """
        inside = (self.lags >= low) & (2 * self.lags <= high)
        local, x = self.hurst[inside], np.log2(self.lags[inside])
        variances, axes = np.linalg.eigh(self.covariance[np.ix_(inside, inside)])
        ones, data = axes.sum(axis=0), local @ axes
        weights = 1 / (variances + _SCATTER)
        precision = weights @ ones**2
        means = weights @ (ones * data) / precision
        misfit = (weights * (data - means[:, None] * ones) ** 2).sum(axis=1)
        freedom = max(len(local) - 1, 1)
        k = 0 if misfit[0] < chdtri(freedom, 0.01) else int(np.argmax(misfit <= freedom))
        drift, drift_error = np.nan, np.nan
        if len(local) > 1:
            design = np.stack([ones, x @ axes], axis=1) * np.sqrt(weights[k])[:, None]
            response = np.linalg.pinv(design)[1] * np.sqrt(weights[k])
            drift, drift_error = response @ data, math.sqrt(response**2 @ variances)
        # Local H is a mean over an octave, so it can stay in the band for two octaves while a
        # steep drift carries the terrain out of it at both ends.
        slides = abs(drift) > max(_TOLERANCE, 2 * drift_error)
        steady = not slides and bool(np.all(np.abs(local - means[k]) <= _TOLERANCE))
        ends = self.lags[inside]
        return Fit(ends[0], 2 * ends[-1], means[k], precision[k] ** -0.5, drift, steady)

    def steady_ranges(self, start: int) -> Iterator[Fit]:
        """The ranges from `start` on where local H stays near their H, the widest first."""
        known = np.logical_and.accumulate(self.errors <= _TOLERANCE) & (self.lags >= start)
        lags, local = self.lags[known].tolist(), self.hurst[known].tolist()
        spans = [
            (low, 2 * last)
            for i, low in enumerate(lags)
            for j, last in enumerate(lags)
            if 2 * last >= low << _FEWEST_OCTAVES
            and max(local[i : j + 1]) - min(local[i : j + 1]) <= 2 * _TOLERANCE
        ]
        for span in sorted(spans, key=lambda span: span[0] / span[1]):
            if (fit := self.fit(*span)).steady:
                yield fit

    def breaks(self, fit: Fit) -> tuple[float, float]:
        """The ends of `fit` beyond which local H is known to differ; NaN where data just ends."""
        differs = np.abs(self.hurst - fit.hurst) > np.maximum(_TOLERANCE, 3 * self.errors)
        below, above = differs[self.lags < fit.low], differs[2 * self.lags > fit.high]
        return fit.low if below.any() else np.nan, fit.high if above.any() else np.nan


def corrected(lags: Integers, values: Floats, covariance: Floats, sensor: Sensor) -> Curve:
    """Local H of the structure function `values`, without what the sensor has added."""
    raw, left = Curve.of(lags, np.log(values), covariance), values - sensor.excess
    change = (np.diag(values) - sensor.response) / left[:, None]
    # Fitting the sensor leaves one combination of the lags with no variance of its own.
    spread = change @ covariance @ change.T + 0.01 * np.diag(np.diag(covariance))
    clean = Curve.of(lags, np.log(left), spread)
    held = raw.lags >= sensor.start
    return Curve(
        raw.lags,
        np.where(held, clean.hurst, raw.hurst),
        clean.covariance * np.outer(held, held) + raw.covariance * np.outer(~held, ~held),
    )


def best_range(raw: Curve, clean: Curve, sensor: Sensor | None) -> tuple[Curve, Fit] | None:
    """The widest fractal range, or else a smooth one, or one that is uncorrelated throughout."""
    start, end = (1, 1) if sensor is None else (sensor.start, sensor.end)
    for fit in clean.steady_ranges(start):
        # Fitting a sensor can straighten any two octaves, so those alone prove nothing.
        if fit.regime == "fractal" and fit.high >= end:
            return clean, fit
    for fit in raw.steady_ranges(1):
        if fit.regime != "uncorrelated" or fit.low == 1:
            return raw, fit
    return None
