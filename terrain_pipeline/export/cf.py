"""Heights and their coordinates as the CF conventions describe them, for NetCDF and Zarr."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from terrain_pipeline.grid.coordinates import ATTRIBUTES
from terrain_pipeline.grid.crs import GRID_MAPPING, axis_attributes, crs_of, horizontal_crs
from terrain_pipeline.grid.labelled import Label

# These say how the source was stored, and would spoil heights that are stored otherwise.
_STALE = {"_FillValue", "missing_value", "scale_factor", "add_offset", "grid_mapping"}


def describe(elevation: xr.DataArray) -> tuple[dict[str, Any], dict[str, Label]]:
    """The heights' attributes, and the coordinates. All values are numbers or text."""
    crs = crs_of(elevation)
    axes = ATTRIBUTES if crs is None else axis_attributes(crs)
    coords: dict[str, Label] = {}
    for name, variable in elevation.coords.variables.items():
        if variable.dtype.kind == "M":
            variable = xr.coders.CFDatetimeCoder().encode(variable.to_base_variable())
        values, about = np.asarray(variable), _plain(variable.attrs)
        if values.dtype.kind not in "fiu":
            values = values.astype(object).astype(str)
        if name in ("y", "x"):  # by these, GDAL and others find a grid
            about = {"standard_name": f"projection_{name}_coordinate"} | axes[str(name)] | about
        coords[str(name)] = tuple(map(str, variable.dims)), values, about
    attrs = _plain(elevation.attrs) | ATTRIBUTES["elevation"]
    attrs.pop("coordinates", None)
    if crs is not None:
        coords[GRID_MAPPING] = (), np.array(0), _plain(horizontal_crs(crs).to_cf())
        attrs["grid_mapping"] = GRID_MAPPING
    if others := [name for name in coords if name not in elevation.dims]:
        attrs["coordinates"] = " ".join(others)
    return attrs, coords


def _plain(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    arrays = {key: np.asarray(value) for key, value in attrs.items() if key not in _STALE}
    return {
        str(key): array.tolist() if array.dtype.kind in "fiu" else str(attrs[key])
        for key, array in arrays.items()
    }
