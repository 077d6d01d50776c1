"""Bring any array of heights to the form that the public functions work on."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from terrain_pipeline.grid.coordinates import coordinates, spatial_dims

_SPATIAL_NAMES = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}


def as_elevation(elevation: xr.DataArray | xr.Dataset | ArrayLike) -> xr.DataArray:
    """Heights on ``(..., y, x)``, or ``(..., x)`` for profiles, without copying or computing.

    The last two axes of a plain array are y and x at unit spacing. Masked cells become NaN.
    """
    if isinstance(elevation, xr.Dataset):
        if "elevation" not in elevation:
            raise ValueError("the dataset has no 'elevation' variable: pass one of its variables")
        elevation = elevation["elevation"]
    labelled = elevation if isinstance(elevation, xr.DataArray) else _label(elevation)
    if labelled.dtype.kind not in "fiu":
        raise ValueError(f"heights must be real numbers, not {labelled.dtype}")
    if "x" not in labelled.dims:
        names = {dim: _SPATIAL_NAMES.get(str(dim).lower(), dim) for dim in labelled.dims}
        labelled = labelled.rename({old: new for old, new in names.items() if old != new})
    if "x" not in labelled.dims:
        raise ValueError(
            f"heights need the dimensions y and x, or x alone, not {labelled.dims}: rename them"
        )
    dims = spatial_dims(2 if "y" in labelled.dims else 1)
    return labelled if labelled.dims[-len(dims) :] == dims else labelled.transpose(..., *dims)


def _label(elevation: ArrayLike) -> xr.DataArray:
    array = xr.DataArray(elevation if hasattr(elevation, "dask") else np.asanyarray(elevation))
    if array.ndim == 0:
        raise ValueError("heights must be an array, not a single value")
    shape = array.shape[-2:]
    names = dict(zip(array.dims[-2:], spatial_dims(len(shape)), strict=True))
    return array.rename(names).assign_coords(coordinates(shape, (1.0, 1.0)))
