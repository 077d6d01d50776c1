"""Where a NetCDF variable's cells lie.

GDAL knows axes only by certain attributes. Without them it drops the coordinates and turns the
grid upside down, and it takes (lon, lat) for (lat, lon). So they are read apart.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from terrain_pipeline.dem.arrays import Mapped
from terrain_pipeline.dem.raster import Axis, Cells, Heights, Raster, damaged
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE, axis_unit, horizontal_crs
from terrain_pipeline.grid.labelled import Label, label
from terrain_pipeline.grid.spacing import axis_step
from terrain_pipeline.grid.units import metres_in

# With any of these, GDAL gives other numbers than those in the file.
_DECODED = {"valid_range", "valid_min", "valid_max", "_Unsigned"}


@dataclass(frozen=True)
class Header:
    outline: xr.DataArray
    """The variable's last two dimensions and their coordinates, with no heights."""
    voids: tuple[float, ...]
    """Each ``missing_value``, which GDAL passes over if there is a ``_FillValue`` too."""
    mapped: Mapped | None = None


@dataclass(frozen=True)
class _Transposed:
    cells: Cells

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        self.cells.read(columns, rows, out.T)


def read_header(path: Path, magic: bytes, name: str) -> Header | None:
    """The header of the variable `name`, if it is in the root group of a local file."""
    readers = {b"CDF\x01": _classic_header, b"CDF\x02": _classic_header, b"\x89HDF": _hdf5_header}
    try:
        return readers[magic](path, name) if magic in readers else None
    # Where the netCDF library would read the missing end of a file as zeros, SciPy refuses it.
    except (ValueError, TypeError, IndexError):
        raise damaged(path.name) from None


def _classic_header(path: Path, name: str) -> Header:
    with xr.open_dataset(path, engine="scipy", decode_cf=False) as dataset:
        variable = dataset[name]
        dims = list(map(str, variable.dims[-2:]))
        axes = {dim: _axis(dim, dataset[dim]) for dim in dims if dim in dataset.coords}
        return _header(variable, dims, axes)


def _hdf5_header(path: Path, name: str) -> Header | None:
    """Through h5py, as xarray and h5netcdf take ten times as long to open a file."""
    import h5py  # type: ignore[import-untyped, unused-ignore]

    with h5py.File(path) as file:
        if (variable := file.get(name)) is None:
            return None
        dims, axes = ["y", "x"], {}
        for place, scales in enumerate(list(variable.dims)[-2:]):
            for scale in scales.values()[-1:]:
                dims[place] = dim = scale.name.rpartition("/")[2].removeprefix("_nc4_non_coord_")
                if b"not a netCDF variable" not in scale.attrs.get("NAME", b""):
                    axes[dim] = _axis(dim, scale)
        header, offset = _header(variable, dims, axes), variable.id.get_offset()
        if offset is None or variable.ndim > 2 or _DECODED & set(variable.attrs):
            return header
        return replace(header, mapped=Mapped(path, variable.dtype, variable.shape, offset))


def _axis(dim: str, stored: Any) -> Label:
    keys = "units", "axis", "scale_factor", "add_offset"
    attrs = {key: np.ravel(stored.attrs[key])[0] for key in keys if key in stored.attrs}
    values = np.asarray(stored) * attrs.pop("scale_factor", 1) + attrs.pop("add_offset", 0)
    words = {
        key: text.decode(errors="replace") if isinstance(text, bytes) else text
        for key, text in attrs.items()
    }
    return (dim,), values, words


def _header(variable: Any, dims: list[str], axes: dict[str, Label]) -> Header:
    outline = label(np.broadcast_to(np.float32(0), variable.shape[-2:]), dims, axes, {})
    missing = np.ravel(variable.attrs.get("missing_value", ()))
    return Header(outline, tuple(missing.tolist()) if missing.dtype.kind in "fiu" else ())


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
