"""The distance on the ground between neighbouring cells."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from terrain_pipeline.grid.labelled import as_elevation


def ground_spacing(elevation: xr.DataArray | ArrayLike) -> tuple[float, ...]:
    """``(dy, dx)`` in metres, or ``(dx,)`` for a profile, from the coordinates."""
    elevation = as_elevation(elevation)
    return tuple(_step(elevation, dim) for dim in ("y", "x") if dim in elevation.dims)


def _step(elevation: xr.DataArray, dim: str) -> float:
    steps = np.diff(elevation[dim].values.astype(np.float64))
    if steps.size == 0:
        return 1.0
    if steps[0] == 0 or not np.allclose(steps, steps.mean(), rtol=1e-2, atol=0):
        raise ValueError(f"the {dim} coordinates are not evenly spaced")
    return abs(float(steps.mean()))
