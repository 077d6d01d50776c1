"""One surface in a Zarr store, such as an exported world."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from terrain_pipeline.dem.netcdf import locate
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.raster import Heights, Raster, as_heights
from terrain_pipeline.grid.crs import crs_of
from terrain_pipeline.validation import unknown


@dataclass(frozen=True)
class _ZarrCells:
    variable: xr.Variable
    voids: tuple[float, ...]

    def read(self, rows: slice, columns: slice) -> Heights:
        window = np.array(self.variable[..., rows, columns])
        return as_heights(window.reshape(window.shape[-2:]), self.voids)


def open_zarr(path: Path, options: DemOptions, voids: tuple[float, ...]) -> Raster:
    dataset = xr.open_zarr(path, chunks=None, decode_coords="all", decode_times=False)
    if (name := options.layer or "elevation") not in dataset:
        raise unknown("layer", name, map(str, dataset))
    grid = dataset[name]
    if grid.ndim < 2 or any(size != 1 for size in grid.shape[:-2]):
        raise ValueError(
            f"{path.name} holds heights of shape {grid.shape}: give one surface as source, or "
            "open it with xarray"
        )
    raster = Raster(
        path.name,
        _ZarrCells(grid.variable, voids),
        grid.shape[-2:],
        crs=crs_of(grid),
        unit=grid.attrs.get("units"),
        block=grid.encoding["chunks"][-2:],
    )
    return locate(raster, grid, options.spacing is not None)
