"""Baseline: generalised least squares on second differences, in NumPy.

Four directions at lags 1, 2 and 4, on square cells with no voids. The covariance is computed in
space, and tabulated once.
"""

from functools import cache

import numpy as np

OFFSETS = [(lag * y, lag * x) for lag in (1, 2, 4) for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))]
DESIGN = np.array([(1, np.log(y * y + x * x)) for y, x in OFFSETS])


def second_difference(z, down, across):
    def first(z):
        rows, columns = z.shape
        left, right = max(-across, 0), max(across, 0)
        return z[down:, right : columns - left] - z[: rows - down, left : columns - right]

    return first(first(z))


@cache
def covariance(hurst):
    """Of the log mean squares, times the number of points."""
    variogram = np.hypot(*np.mgrid[-32:33, -32:33]) ** (2 * hurst)

    def between(a, b):
        return second_difference(second_difference(variogram, *a), *b)

    sums = np.array([[np.sum(between(a, b) ** 2) for b in OFFSETS] for a in OFFSETS])
    variances = [np.abs(between(a, a)).max() for a in OFFSETS]
    return 2 * sums / np.outer(variances, variances)


def hurst_estimate(z):
    differences = (second_difference(z, *offset) for offset in OFFSETS)
    means, counts = np.array([(np.vdot(d, d) / d.size, d.size) for d in differences]).T
    pilot = np.clip(np.log(means[4] / means[0]) / np.log(4), 0.02, 0.98)
    spread = covariance(round(pilot * 50) / 50) / np.maximum.outer(counts, counts)
    weighted = np.linalg.solve(spread, DESIGN).T
    return np.linalg.solve(weighted @ DESIGN, weighted @ np.log(means))[1]
