"""Find the H and relief at which a generator's tiles follow a power law."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from terrain_pipeline.comparison.ground import Ground
from terrain_pipeline.comparison.scales import PowerLaw, anchor
from terrain_pipeline.generators.generate import generate
from terrain_pipeline.statistics.labelled import computed
from terrain_pipeline.statistics.scaling import scaling

Parameters = dict[str, Any]

HURST_RANGE = (0.01, 0.99)
_SAMPLES = 2**19
_SIZE, _SEEDS = 1025, 3
_LONGEST_FIRST_LAG, _LONGEST_LAG = 8, 128


def _axis_mean(spacing: tuple[float, ...], hurst: float) -> float:
    """The mean of distance^2H along the two axes, over that of their geometric mean."""
    return math.cosh(hurst * math.log(spacing[0] / spacing[-1]))


def _growth(elevation: xr.DataArray, lag: int) -> float:
    """How much the mean squared height difference grows from `lag` cells to twice as many."""
    step = min(math.ceil(math.sqrt(elevation.size / _SAMPLES)), min(elevation.shape[-2:]) // 4)
    rows, columns = (n - 2 * lag for n in elevation.shape[-2:])

    def shifted(down: int, across: int) -> Any:
        y, x = slice(down, down + rows, step or 1), slice(across, across + columns, step or 1)
        return elevation.data[..., y, x].astype(np.float64)

    here, sums = shifted(0, 0), []
    with np.errstate(invalid="ignore"):  # infinite heights are voids
        for down, across in ((lag, 0), (0, lag)):
            near, far = shifted(down, across), shifted(2 * down, 2 * across)
            growth = (far - here) ** 2 - ((near - here) ** 2 + (far - near) ** 2) / 2
            valid = np.isfinite(growth)
            sums += [np.where(valid, growth, 0).sum(), valid.sum()]
        totals, counts = np.reshape(computed(*sums), (2, 2)).T
    return float(np.mean(totals[counts > 0] / counts[counts > 0])) if counts.any() else 0.0


def by_theory(ground: Ground, law: PowerLaw) -> Parameters:
    """For true fBm: the real RMS height difference, and so the slopes, at the range's finest scale.

    The mean squared first difference is a third of the second plus a third of its own growth over
    an octave. The law gives the former free of the sensor, and the sensor cancels in the latter.
    """
    hurst = min(max(law.hurst, HURST_RANGE[0]), HURST_RANGE[1])
    cell = ground.cell
    lag = max(1, round(law.scale_min / cell))
    first = (law.at(lag * cell) + max(0, _growth(ground.elevation, lag))) / 3
    first /= _axis_mean(ground.spacing, hurst)
    relief = math.sqrt(first) * (law.scale_max / (lag * cell)) ** hurst
    return {"hurst": hurst, "relief": relief, "relief_length": law.scale_max}


def by_trial(ground: Ground, law: PowerLaw, name: str, options: Mapping[str, Any]) -> Parameters:
    """For any generator: the nominal H at which its tiles measure as `law` does."""
    from scipy.optimize import brentq

    cell = ground.cell
    # Far above the cell, a generator looks the same on a coarser grid, which is quicker to make.
    stride = 2 ** max(0, math.ceil(math.log2(law.scale_min / cell / _LONGEST_FIRST_LAG) - 0.01))
    spacing = [step * stride for step in ground.spacing]
    scales = law.scale_min, min(law.scale_max, _LONGEST_LAG * cell * stride)
    # A whole number of octaves above the cell, and above the range: with a set number of octaves,
    # gradient noise has none longer.
    relief_length = ground.spacing[-1] * 2 ** round(math.log2(4 * law.scale_max / cell))
    grid = {"size": _SIZE, "spacing": spacing, "relief_length": relief_length}

    @cache
    def misfit(hurst: float) -> tuple[float, float]:
        """How far the tiles' H, and the log of their structure function, exceed the law's."""
        tiles = generate(name, hurst=hurst, seed=range(_SEEDS), relief=1, **grid, **options)
        found = scaling(tiles, scales).drop_vars("regime").mean("seed", skipna=False)
        length, structure = anchor(found, *scales)
        return float(found["hurst_estimate"]) - law.hurst, np.log(structure / law.at(length))

    low, high = HURST_RANGE
    with np.errstate(all="ignore"):
        if not np.isfinite(misfit(low)).all():
            raise ValueError(f"{name} with these options is flat or void at the scales of the fit")
    if misfit(low)[0] * misfit(high)[0] < 0:
        hurst = brentq(lambda each: misfit(each)[0], low, high, xtol=2e-3)
    else:
        hurst = min(HURST_RANGE, key=lambda each: abs(misfit(each)[0]))
    relief = math.exp(-misfit(hurst)[1] / 2)
    return {"hurst": hurst, "relief": relief, "relief_length": relief_length}
