"""Run a plan over labelled terrain, in memory or lazily."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from terrain_pipeline.grid.labelled import as_elevation
from terrain_pipeline.grid.spacing import ground_spacing
from terrain_pipeline.statistics.family import Grid, Statistic
from terrain_pipeline.statistics.plan import Plan, stack, unstack

_SPACING = ("dy", "dx")


def prepare(elevation: xr.DataArray | ArrayLike) -> tuple[xr.DataArray, Grid]:
    """The heights with their spatial dimensions last, and their grid."""
    return _with_grid(as_elevation(elevation))


def _with_grid(elevation: xr.DataArray) -> tuple[xr.DataArray, Grid]:
    shape = elevation.shape[-2 if "y" in elevation.dims else -1 :]
    if 0 in shape:
        raise ValueError(f"heights of shape {elevation.shape} hold no point: check the selection")
    if not _has_own_spacing(elevation):
        return elevation, Grid.of(shape, ground_spacing(elevation))
    dy, dx = (np.unique(elevation[name]) for name in _SPACING)
    if len(dy) > 1 or len(dx) > 1:
        raise ValueError("the tiles differ in dy or dx, and so in their scales: select one tile")
    return elevation, Grid.of(shape, (dy.item(), dx.item()))


def _has_own_spacing(elevation: xr.DataArray) -> bool:
    """Whether these are windows of real terrain, which have `dy` and `dx` in place of y and x."""
    return "x" not in elevation.coords and set(_SPACING) <= set(elevation.coords)


def by_spacing(
    elevation: xr.DataArray | ArrayLike, function: Callable[[xr.DataArray, Grid], xr.Dataset]
) -> xr.Dataset:
    """Apply `function` to the heights and their grid, apart for tiles that differ in spacing."""
    elevation = as_elevation(elevation)
    if not _has_own_spacing(elevation) or elevation["dx"].ndim != 1:
        return function(*_with_grid(elevation))
    (dim,) = elevation["dx"].dims
    spacings = np.stack([elevation[name] for name in _SPACING], axis=-1)
    _, kinds, counts = np.unique(spacings, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(kinds, kind="stable")
    groups = np.split(order, np.cumsum(counts)[:-1])
    results = [function(*_with_grid(elevation.isel({dim: group}))) for group in groups]
    joined = xr.concat(results, dim, data_vars="all", coords="minimal", compat="override")
    return joined.isel({dim: np.argsort(order)})


def evaluate(elevation: xr.DataArray, plan: Plan, described: Mapping[str, Statistic]) -> xr.Dataset:
    """The `described` statistics of `plan`, over the leading dimensions of `elevation`."""
    grid = plan.grid
    dims, shape = elevation.dims[: -grid.ndim], elevation.shape[: -grid.ndim]
    tiles = elevation.data if grid.ndim == 2 else elevation.data[..., None, :]
    if elevation.chunks is None:
        values = unstack(plan.run(stack(tiles)), shape)
    else:
        from terrain_pipeline.statistics.lazy import run_lazily

        values = run_lazily(tiles, plan, described)
    coords: dict[Any, Any] = {
        name: coord
        for name, coord in elevation.coords.variables.items()
        if set(coord.dims) <= set(dims) and name not in described
    }
    for statistic in described.values():
        coords |= {dim: (dim, *labels) for dim, labels in statistic.coords.items()}
    variables = {name: ((*dims, *s.dims), values[name], s.attrs) for name, s in described.items()}
    return xr.Dataset(variables, coords)
