"""GeoTIFF."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from affine import Affine

from terrain_pipeline.dem.access import environment
from terrain_pipeline.dem.arrays import Mapped
from terrain_pipeline.dem.layout import layout
from terrain_pipeline.export.bands import bands, write_at
from terrain_pipeline.export.placement import origin_and_step
from terrain_pipeline.export.style import Style
from terrain_pipeline.grid.crs import crs_of

# Synthetic terrain is nowhere on Earth, but its coordinates do have a unit.
_LOCAL = 'LOCAL_CS["Local grid",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
# Below the first, a second opening costs more than it saves. Past the second, files are read in
# windows, which tiles suit better than rows.
_SMALL_CELLS, _TILED_CELLS = 2**20, 2**25
_STRIP_ROWS = 16
_TAGS = ("generator", "hurst", "seed", "relief", "source", "credit")


def write_geotiff(elevation: xr.DataArray, path: Path, style: Style) -> None:
    (rows, columns), ((north, west), (dy, dx)) = elevation.shape, origin_and_step(elevation)
    tiled = elevation.size > _TILED_CELLS and min(rows, columns) >= 256
    # GDAL makes room for rows that are not written, in order and at no cost if there is no nodata.
    # Filling that in takes less than half of the time that its own writing does.
    direct = elevation.size > _SMALL_CELLS and not tiled
    profile = {
        "driver": "GTiff",
        "height": rows,
        "width": columns,
        "count": 1,
        "dtype": "float32",
        "nodata": None if direct else np.nan,
        "crs": crs_of(elevation) or _LOCAL,
        "transform": Affine(dx, 0, west - dx / 2, 0, dy, north - dy / 2),
        "tiled": tiled,
        "bigtiff": "IF_SAFER",
    } | ({} if tiled else {"blockysize": _STRIP_ROWS})
    labels = {name: c.values.item() for name, c in elevation.coords.variables.items() if not c.ndim}
    tags = {key: value for key, value in (elevation.attrs | labels).items() if key in _TAGS}
    with environment():
        with rasterio.open(path, "w", **profile) as dataset:
            dataset.units = ("m",)
            dataset.update_tags(**tags)
            if not direct:
                return _write_bands(elevation, dataset)
        with rasterio.open(path, "r+") as dataset:
            dataset.nodata = np.nan
            if not isinstance(room := layout(dataset, path), Mapped):
                return _write_bands(elevation, dataset)
    write_at(elevation, path, room.offset)


def _write_bands(elevation: xr.DataArray, dataset: Any) -> None:
    top = 0
    for band in bands(elevation):
        dataset.write(band[None], window=((top, top + len(band)), (0, dataset.width)))
        top += len(band)
