"""Where a NetCDF variable's cells lie.

GDAL knows axes only by certain attributes. Without them it drops the coordinates and turns the
grid upside down, and it takes (lon, lat) for (lat, lon). So the coordinates are read with xarray.
"""

from collections.abc import Hashable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from terrain_pipeline.dem.raster import Axis, Cells, Heights, Raster, damaged
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE, axis_unit, horizontal_crs
from terrain_pipeline.grid.spacing import axis_step
from terrain_pipeline.grid.units import metres_in

_CLASSIC, _HDF5 = {"engine": "scipy"}, {"engine": "h5netcdf", "phony_dims": "access"}
_READERS: dict[bytes, Any] = {b"CDF\x01": _CLASSIC, b"CDF\x02": _CLASSIC, b"\x89HDF": _HDF5}


@dataclass(frozen=True)
class _Transposed:
    cells: Cells

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        self.cells.read(columns, rows, out.T)


def read_header(path: Path, magic: bytes) -> Mapping[Hashable, xr.DataArray]:
    """The variables, with no values, in the root group of a file that starts as NetCDF does.

    Call it before GDAL opens the file. HDF5 keeps hold of a damaged file that it opened by name,
    and reads a whole one that is later saved over it by the layout of the first.
    """
    if not (reader := _READERS.get(magic)):
        return {}
    try:
        with (
            # SciPy would read the whole of a file that it is handed open.
            nullcontext(path) if reader is _CLASSIC else path.open("rb") as source,
            xr.open_dataset(source, decode_cf=False, **reader) as stored,
        ):
            axes = xr.decode_cf(stored.coords.to_dataset(), decode_times=False)
            return stored.assign_coords(axes.coords)
    # Where the netCDF library would read the missing end of a file as zeros, SciPy refuses it.
    except (LookupError, OSError, RuntimeError, TypeError, ValueError):
        raise damaged(path.name) from None


def missing_values(variable: xr.DataArray) -> tuple[float, ...]:
    """GDAL passes over these if there is a ``_FillValue`` too."""
    missing = np.ravel(variable.attrs.get("missing_value", ()))
    return tuple(missing.tolist()) if missing.dtype.kind in "fiu" else ()


def _is_degrees(variable: xr.DataArray, dim: str) -> bool:
    unit = axis_unit(variable, dim)
    return unit.startswith("degree") or (not unit and dim.lower().startswith(("lat", "lon")))


def _runs_east(variable: xr.DataArray, dim: str) -> bool:
    axis = str(variable[dim].attrs.get("axis", dim)).lower()
    return (
        axis == "x" or dim.lower().startswith(("lon", "east")) or "east" in axis_unit(variable, dim)
    )


def _crs_unit(crs: str | None) -> float:
    """The metres in a unit of the CRS, where it has a length for its unit."""
    if crs is None or horizontal_crs(crs).is_geographic:
        return 1.0
    return horizontal_crs(crs).axis_info[0].unit_conversion_factor


def locate(raster: Raster, variable: xr.DataArray, given_spacing: bool) -> Raster:
    """`raster`, whose cells are in the stored order, on the coordinates of its `variable`."""
    y, x = map(str, variable.dims[-2:])
    if _runs_east(variable, y) and not _runs_east(variable, x):
        y, x = x, y
        (rows, columns), block = raster.shape, (raster.block[1], raster.block[0])
        raster = replace(
            raster, cells=_Transposed(raster.cells), shape=(columns, rows), block=block
        )
    if y not in variable.coords or x not in variable.coords:
        return replace(raster, axes=None)
    crs = raster.crs or (LONGITUDE_LATITUDE if _is_degrees(variable, x) else None)
    metres = metres_in(axis_unit(variable, x))
    axes = []
    for dim in (y, x):
        try:
            first, step = axis_step(variable, dim)
        except ValueError as error:
            if not given_spacing:
                raise ValueError(f"in {raster.name}, {error}: regrid it, or give spacing") from None
            first, step = 0, float(variable[dim][-1]) - float(variable[dim][0])
        unit = metres / _crs_unit(crs) if metres else 1
        axes.append(Axis(first * unit, step * unit, variable.sizes[dim]))
    return replace(raster, axes=(axes[0], axes[1]), crs=crs, in_metres=metres is not None)
