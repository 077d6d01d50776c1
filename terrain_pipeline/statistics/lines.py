"""Straight-line fits on logarithmic axes."""

from collections.abc import Sequence

import numpy as np

from terrain_pipeline.statistics.family import Floats


def exponent(scales: Sequence[int], values: Floats) -> Floats:
    """The least-squares slope of log `values`, along their last axis, against log `scales`.

    It is NaN if there are fewer than two scales, or any value is not positive.
    """
    if len(scales) < 2:
        return np.full(values.shape[:-1], np.nan)
    x = np.log(scales) - np.mean(np.log(scales))
    logs = np.log(np.where(values > 0, values, np.nan))
    return np.asarray((logs * x).sum(axis=-1) / (x * x).sum())
