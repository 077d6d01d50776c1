"""Files that hold any number of tiles or profiles: NetCDF, .npy and Zarr."""

from pathlib import Path

import numpy as np
import xarray as xr

from terrain_pipeline.export.placement import bands, placement, write_sidecar
from terrain_pipeline.export.publish import STORE_MARK
from terrain_pipeline.export.style import Style
from terrain_pipeline.grid.coordinates import ATTRIBUTES
from terrain_pipeline.grid.crs import GRID_MAPPING, axis_attributes, crs_of, horizontal_crs


def write_npy(elevation: xr.DataArray, path: Path, style: Style) -> None:
    if "x" not in elevation.coords:
        raise ValueError(
            "these tiles differ in spacing, which one .npy cannot record: write .nc or .zarr, or "
            "a file for each, such as '{tile}.npy'"
        )
    write_sidecar(placement(elevation), path)
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": elevation.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for band in bands(elevation):
            file.write(band.data)


def _described_axes(elevation: xr.DataArray) -> dict[str, xr.Variable]:
    """The coordinates y and x, with the CF attributes by which GDAL and others find a grid."""
    crs = crs_of(elevation)
    known = ATTRIBUTES if crs is None else axis_attributes(crs)
    return {
        dim: xr.Variable(
            dim,
            elevation[dim].values,
            {"standard_name": f"projection_{dim}_coordinate"} | known[dim] | elevation[dim].attrs,
        )
        for dim in ("y", "x")
        if dim in elevation.indexes
    }


def write_netcdf(elevation: xr.DataArray, path: Path, style: Style) -> None:
    dataset = elevation.astype(np.float32, copy=False).to_dataset(name="elevation").drop_encoding()
    heights, crs = dataset.variables["elevation"], crs_of(elevation)
    heights.attrs = heights.attrs | ATTRIBUTES["elevation"]
    for dim, axis in _described_axes(elevation).items():
        dataset[dim] = axis
        dataset[dim].encoding["_FillValue"] = None
    if crs is not None:
        dataset["elevation"].attrs["grid_mapping"] = GRID_MAPPING
        dataset = dataset.drop_vars(GRID_MAPPING, errors="ignore")
        dataset[GRID_MAPPING] = (), 0, horizontal_crs(crs).to_cf()
    dataset.assign_attrs(Conventions="CF-1.8").to_netcdf(path, engine="h5netcdf")


def write_store(elevation: xr.DataArray, path: Path, style: Style) -> None:
    from terrain_pipeline.export.zarr_store import write_zarr

    labelled = elevation.assign_attrs(STORE_MARK).assign_coords(_described_axes(elevation))
    write_zarr(labelled, path)
