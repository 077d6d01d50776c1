"""16-bit heightmaps for game engines and simulators, with their scale in a JSON file beside."""

import zlib
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from terrain_pipeline.dem.sidecar import WHITE
from terrain_pipeline.export.placement import bands, placement, write_sidecar
from terrain_pipeline.export.style import Style

_BLOCK_CELLS = 2**16


def _levels(elevation: xr.DataArray, path: Path) -> NDArray[np.uint16]:
    """The heights spread over 16 bits, after writing the side-car. Voids, if any, are 0."""
    elevation = elevation.compute()
    (heights,) = bands(elevation)
    low, high = float(heights.min()), float(heights.max())
    if voids := not np.isfinite(high - low):
        valid = heights[np.isfinite(heights)]
        low, high = (float(valid.min()), float(valid.max())) if valid.size else (0.0, 0.0)
    step = (high - low or 1) / (WHITE - voids)
    black = low - step * voids
    scale = {"height_range": (black, black + step * WHITE), "nodata": 0 if voids else None}
    write_sidecar(placement(elevation).model_copy(update=scale), path)

    levels = np.empty(heights.shape, "<u2")
    rows = max(1, _BLOCK_CELLS // heights.shape[1])
    for top in range(0, len(heights), rows):
        block = np.subtract(heights[top : top + rows], black - step / 2, dtype=np.float64) / step
        levels[top : top + rows] = np.nan_to_num(block, posinf=0, neginf=0) if voids else block
    return levels


def write_r16(elevation: xr.DataArray, path: Path, style: Style) -> None:
    path.write_bytes(_levels(elevation, path).data)


def write_png16(elevation: xr.DataArray, path: Path, style: Style) -> None:
    from PIL import Image

    # The low bytes of terrain are noise, in which a search for repeats finds nothing.
    Image.fromarray(_levels(elevation, path)).save(path, "PNG", compress_type=zlib.Z_RLE)
