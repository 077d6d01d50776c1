"""The coordinate reference system of labelled heights, in rioxarray's convention.

pyproj is imported only once a CRS is met, since synthetic terrain has none.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

Values = NDArray[np.float64]

GRID_MAPPING = "spatial_ref"
LONGITUDE_LATITUDE = "EPSG:4326"


def crs_of(elevation: xr.DataArray) -> str | None:
    """The CRS as text. Axes in degrees with no CRS are taken to be on WGS 84."""
    named = elevation.encoding.get("grid_mapping", elevation.attrs.get("grid_mapping"))
    # Arithmetic drops the name of the grid mapping, but keeps its coordinate.
    for name in (named, GRID_MAPPING, *elevation.coords):
        if name in elevation.coords:
            attrs = elevation.coords.variables[name].attrs
            if text := attrs.get("crs_wkt") or attrs.get("spatial_ref"):
                return str(text)
            if "grid_mapping_name" in attrs:
                from pyproj import CRS

                return CRS.from_cf(dict(attrs)).to_wkt()
    return LONGITUDE_LATITUDE if axis_unit(elevation, "x").startswith("degree") else None


def axis_unit(elevation: xr.DataArray, dim: str) -> str:
    """The unit that the coordinate declares, in lower case, or nothing."""
    axis = elevation.coords.variables.get(dim)
    return "" if axis is None else str(axis.attrs.get("units", "")).lower()


@lru_cache(maxsize=64)
def parse_crs(text: str) -> "CRS":
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_user_input(text)
    except CRSError:
        raise ValueError(
            f"{text!r:.60} is no known CRS: give a code such as EPSG:32633, WKT or a PROJ string"
        ) from None


@lru_cache(maxsize=64)
def horizontal_crs(text: str) -> "CRS":
    """The CRS without its vertical part or datum shift."""
    crs = parse_crs(text)
    while crs.is_compound or crs.is_bound:
        crs = (crs.source_crs if crs.is_bound else None) or crs.sub_crs_list[0]
    return crs


@lru_cache(maxsize=64)
def _unprojection(text: str) -> "Transformer":
    from pyproj import Transformer

    crs = horizontal_crs(text)
    return Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)


def longitude_latitude(text: str, x: Values, y: Values) -> tuple[Values, Values]:
    """Points of a projected or geographic CRS, in degrees on its own body."""
    crs = horizontal_crs(text)
    if crs.is_projected:
        x, y = _unprojection(text).transform(x, y)
    degrees = np.degrees((crs.geodetic_crs or crs).axis_info[0].unit_conversion_factor)
    return x * degrees, y * degrees


def axis_attributes(text: str) -> dict[str, dict[str, str]]:
    """The CF attributes of the coordinates y and x."""
    crs = horizontal_crs(text)
    if crs.is_geographic:
        names, units = ("latitude", "longitude"), ("degrees_north", "degrees_east")
    else:
        factor = crs.axis_info[0].unit_conversion_factor
        names = ("projection_y_coordinate", "projection_x_coordinate")
        units = ("m", "m") if factor == 1 else (f"{factor} m", f"{factor} m")
    return {
        dim: {"standard_name": name, "axis": dim.upper(), "units": unit}
        for dim, name, unit in zip("yx", names, units, strict=True)
    }
