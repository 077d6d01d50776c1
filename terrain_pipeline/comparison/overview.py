"""Small views of a landscape of any size."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from terrain_pipeline.comparison.windows import measure_windows, scan_windows, window_spacing
from terrain_pipeline.statistics.family import Floats, Heights

_MAP_SIDE, _OVERVIEW_SIDE, _DETAIL_SIDE = 96, 1024, 257
_LEAST_VALID = 0.5


class Overview(NamedTuple):
    heights: Heights
    """Every `stride`-th cell."""
    stride: int
    hurst: Floats
    """H at the finest lags, averaged over squares of `square` cells."""
    square: int
    detail: xr.DataArray
    """A part with few voids and middling roughness, at full resolution."""


def overview(elevation: xr.DataArray, window: int) -> Overview:
    """Reads the surface once, a part at a time. `window` may not exceed its shorter side."""
    shape = np.array(elevation.shape)
    counts = shape // window
    merged = math.ceil(counts.max() / _MAP_SIDE)
    stride = math.ceil(shape.max() / _OVERVIEW_SIDE)
    hurst, valid, spread = np.full((3, *counts), np.nan, np.float32)
    for heights, rows, columns in scan_windows(elevation, window):
        share = np.isfinite(heights).mean(axis=(1, 2))
        valid[rows // window, columns // window] = share
        if (kept := share >= _LEAST_VALID).any():
            rows, columns = rows[kept], columns[kept]
            spacing = window_spacing(elevation, rows, columns, window)
            values = measure_windows(heights[kept], spacing, ["hurst_estimate", "elevation_std"])
            at = rows // window, columns // window
            hurst[at], spread[at] = values["hurst_estimate"], values["elevation_std"]

    def squares(values: Heights, side: int) -> xr.DataArray:
        return xr.DataArray(values, dims=("y", "x")).coarsen(y=side, x=side, boundary="pad").mean()

    span = np.minimum(max(1, _DETAIL_SIDE // window), counts)
    whole, rough = (
        np.lib.stride_tricks.sliding_window_view(np.nan_to_num(each), tuple(span)).mean((-2, -1))
        for each in (valid, spread)
    )
    best = np.flatnonzero(whole >= whole.max() - 0.002)
    middling = best[np.argsort(rough.flat[best])[len(best) // 2]]
    top, left = np.array(np.unravel_index(middling, whole.shape)) * window
    detail = elevation[top : top + _DETAIL_SIDE, left : left + _DETAIL_SIDE].compute()
    sampled = elevation[::stride, ::stride].values
    return Overview(sampled, stride, squares(hurst, merged).values, merged * window, detail)
