"""Where heights lie, and the side-car that says so for files that cannot."""

from pathlib import Path
from typing import Any

import xarray as xr

from terrain_pipeline.dem.sidecar import FORMAT, Sidecar, sidecar_path
from terrain_pipeline.grid.crs import axis_unit, crs_of
from terrain_pipeline.grid.spacing import axis_step, ground_spacing
from terrain_pipeline.grid.units import metres_in


def origin_and_step(elevation: xr.DataArray) -> tuple[list[float], list[float]]:
    """The north-west centre and the steps from it, as [y, x] in the CRS or else in metres."""
    crs, origin, steps = crs_of(elevation), [], []
    for dim in ("y", "x")[-2 if "y" in elevation.dims else -1 :]:
        first, step = axis_step(elevation, dim)
        unit = 1 if crs else metres_in(axis_unit(elevation, dim)) or 1
        origin.append(first * unit)
        steps.append(abs(step) * -unit if dim == "y" else step * unit)
    return origin, steps


def write_sidecar(elevation: xr.DataArray, path: Path, **scale: Any) -> None:
    """Describe the file at `path`. A heightmap's `scale` is its height_range and nodata."""
    origin, step = origin_and_step(elevation)
    grid = {"shape": elevation.shape, "spacing": ground_spacing(elevation), "origin": origin}
    more = {"step": step, "crs": crs_of(elevation), "credit": elevation.attrs.get("credit")}
    sidecar = Sidecar.parse({"format": FORMAT} | grid | more | scale)
    text = sidecar.model_dump_json(indent=2, exclude_none=True)
    sidecar_path(path).write_text(text + "\n", "utf-8")
