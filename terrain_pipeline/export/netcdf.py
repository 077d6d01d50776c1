"""NetCDF-4 with CF attributes, for any number of tiles or profiles.

It is HDF5 whose dimensions are dimension scales. h5py writes that in a quarter of the time that
xarray takes over the same small file.
"""

from pathlib import Path

import h5py  # type: ignore[import-untyped, unused-ignore]
import numpy as np
import xarray as xr

from terrain_pipeline.export.bands import write_at
from terrain_pipeline.export.cf import describe
from terrain_pipeline.export.style import Style

# The netCDF library's own words for a dimension that has no coordinate.
_BARE = "This is a netCDF dimension but not a netCDF variable.{:10}"


def write_netcdf(elevation: xr.DataArray, path: Path, style: Style) -> None:
    attrs, coords = describe(elevation)
    # The netCDF library adds only to files that keep the order in which their parts were made.
    with h5py.File(path, "w", track_order=True) as file:
        file.attrs["Conventions"] = "CF-1.8"
        for name, (_, values, about) in coords.items():
            data = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
            file.create_dataset(name, data=data).attrs.update(about)
        for dim, size in elevation.sizes.items():
            if dim in coords:
                file[dim].make_scale(dim)
            else:
                file.create_dataset(dim, (size,), ">f4").make_scale(_BARE.format(size))
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        heights = file.create_dataset(
            "elevation", elevation.shape, "f4", fillvalue=np.nan, fill_time="never", dcpl=early
        )
        heights.attrs.update(attrs, _FillValue=np.full(1, np.nan, "f4"))
        along = {name: dims for name, (dims, _, _) in coords.items() if name not in elevation.dims}
        for name, dims in (*along.items(), ("elevation", elevation.dims)):
            for place, dim in enumerate(dims):
                file[name].dims[place].attach_scale(file[dim])
        offset = heights.id.get_offset()
    write_at(elevation, path, offset)
