"""GeoTIFF."""

from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
from affine import Affine

from terrain_pipeline.dem.access import environment
from terrain_pipeline.export.placement import bands, placement
from terrain_pipeline.export.style import Style

# Synthetic terrain is nowhere on Earth, but its coordinates do have a unit.
_LOCAL = 'LOCAL_CS["Local grid",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
_UNTILED_CELLS = 2**20
_TAGS = ("generator", "hurst", "seed", "relief", "source", "credit")


def write_geotiff(elevation: xr.DataArray, path: Path, style: Style) -> None:
    grid = placement(elevation)
    (rows, columns), (north, west), (dy, dx) = grid.shape, grid.origin, grid.step
    profile = {
        "driver": "GTiff",
        "height": rows,
        "width": columns,
        "count": 1,
        "dtype": "float32",
        "nodata": np.nan,
        "crs": grid.crs or _LOCAL,
        "transform": Affine(dx, 0, west - dx / 2, 0, dy, north - dy / 2),
        "tiled": rows * columns > _UNTILED_CELLS and min(rows, columns) >= 256,
        "bigtiff": "IF_SAFER",
    }
    labels = {name: c.item() for name, c in elevation.coords.items() if not c.ndim}
    tags = {key: value for key, value in (elevation.attrs | labels).items() if key in _TAGS}
    with environment(), rasterio.open(path, "w", **profile) as dataset:
        dataset.units = ("m",)
        dataset.update_tags(**tags)
        top = 0
        for band in bands(elevation):
            dataset.write(band[None], window=((top, top + len(band)), (0, columns)))
            top += len(band)
