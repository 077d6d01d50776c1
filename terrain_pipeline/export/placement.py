"""Where heights lie, and their values a band of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from terrain_pipeline.dem.sidecar import FORMAT, Sidecar, sidecar_path
from terrain_pipeline.grid.crs import axis_unit, crs_of
from terrain_pipeline.grid.spacing import axis_step, ground_spacing
from terrain_pipeline.grid.units import metres_in

_BAND_CELLS = 2**24


def placement(elevation: xr.DataArray) -> Sidecar:
    """The grid of `elevation`, in its CRS or else in metres."""
    crs, origin, steps = crs_of(elevation), [], []
    for dim in ("y", "x")[-2 if "y" in elevation.dims else -1 :]:
        first, step = axis_step(elevation, dim)
        unit = 1 if crs else metres_in(axis_unit(elevation, dim)) or 1
        origin.append(first * unit)
        steps.append(abs(step) * -unit if dim == "y" else step * unit)
    grid = {"shape": elevation.shape, "spacing": ground_spacing(elevation), "crs": crs}
    credit = elevation.attrs.get("credit")
    return Sidecar.parse(
        grid | {"format": FORMAT, "origin": origin, "step": steps, "credit": credit}
    )


def write_sidecar(sidecar: Sidecar, path: Path) -> None:
    text = sidecar.model_dump_json(indent=2, exclude_none=True)
    sidecar_path(path).write_text(text + "\n", "utf-8")


def bands(elevation: xr.DataArray) -> Iterator[NDArray[np.float32]]:
    """The float32 heights in C order, a few chunks at a time if they are lazy."""
    if elevation.chunks is None or elevation.size <= _BAND_CELLS:
        yield np.ascontiguousarray(elevation.values, np.float32)
        return
    if elevation.ndim > 2 and elevation[0].size > _BAND_CELLS:
        for part in elevation:
            yield from bands(part)
        return
    chunk = max(elevation.chunks[0])
    count = chunk * max(1, _BAND_CELLS // (chunk * elevation[0].size))
    for start in range(0, len(elevation), count):
        yield np.ascontiguousarray(elevation[start : start + count].values, np.float32)
