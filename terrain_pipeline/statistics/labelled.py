"""Run a plan over labelled terrain, in memory or lazily."""

from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from terrain_pipeline.grid.labelled import as_elevation
from terrain_pipeline.grid.spacing import ground_spacing, tile_spacing
from terrain_pipeline.statistics.family import Grid, Statistic, Values
from terrain_pipeline.statistics.plan import Plan, stack, unstack
from terrain_pipeline.statistics.tiles import alike


def prepare(elevation: xr.DataArray | ArrayLike) -> tuple[xr.DataArray, Grid]:
    """The heights with their spatial dimensions last, and their grid."""
    return _with_grid(as_elevation(elevation))


def _with_grid(elevation: xr.DataArray) -> tuple[xr.DataArray, Grid]:
    shape = elevation.shape[-2 if "y" in elevation.dims else -1 :]
    if 0 in shape:
        raise ValueError(f"heights of shape {elevation.shape} hold no point: check the selection")
    return elevation, Grid.of(shape, ground_spacing(elevation))


def by_spacing(
    elevation: xr.DataArray | ArrayLike, function: Callable[[xr.DataArray, Grid], xr.Dataset]
) -> xr.Dataset:
    """Apply `function` to the heights and their grid, apart for tiles that differ in spacing."""
    elevation = as_elevation(elevation)
    own = tile_spacing(elevation)
    if own is None or own.ndim != 2 or not own.size:
        return function(*_with_grid(elevation))
    dim, (groups, back) = elevation.dims[0], alike(own)
    results = [function(*_with_grid(elevation.isel({dim: group}))) for group in groups]
    joined = xr.concat(results, dim, data_vars="all", coords="minimal", compat="override")
    return joined.isel({dim: back})


def evaluate(elevation: xr.DataArray, plan: Plan, described: Mapping[str, Statistic]) -> xr.Dataset:
    """The `described` statistics of `plan`, over the leading dimensions of `elevation`."""
    return as_dataset(elevation, run(elevation, plan, described), described)


def run(elevation: xr.DataArray, plan: Plan, described: Mapping[str, Statistic]) -> Values:
    """The values for `evaluate`, which are lazy if the heights are."""
    tiles = elevation.data if plan.grid.ndim == 2 else elevation.data[..., None, :]
    if not hasattr(tiles, "dask"):
        return unstack(plan.run(stack(tiles)), tiles.shape[:-2])
    from terrain_pipeline.statistics.lazy import run_lazily

    return run_lazily(tiles, plan, described)


def computed(*arrays: Any) -> tuple[Any, ...]:
    """The arrays in memory. Lazy ones are computed together, and only they import dask."""
    if not any(hasattr(each, "dask") for each in arrays):
        return arrays
    from dask.base import compute

    return tuple(compute(*arrays))


def as_dataset(
    elevation: xr.DataArray, values: Values, described: Mapping[str, Statistic]
) -> xr.Dataset:
    """The `described` values, labelled as the tiles are.

    xarray's own constructor would take longer than measuring a small tile, and import dask.
    """
    dims = tuple(dim for dim in elevation.dims if dim not in ("y", "x"))
    coords = {
        name: coord.copy(deep=False)
        for name, coord in elevation.coords.variables.items()
        if set(coord.dims) <= set(dims) and name not in described
    }
    indexes = {name: index for name, index in elevation.xindexes.items() if name in coords}
    extra = {dim: axis for each in described.values() for dim, axis in each.coords.items()}
    if clash := [name for name in (*extra, *described) if name in coords or name in dims]:
        raise ValueError(f"{clash[0]} is a label of the result too: rename it in the heights")
    for dim, (labels, attrs) in extra.items():
        indexes[dim] = xr.indexes.PandasIndex(labels.copy(), dim)
        coords |= indexes[dim].create_variables()
        coords[dim].attrs = attrs
    variables = {
        name: xr.Variable((*dims, *each.dims), values[name], each.attrs, fastpath=True)
        for name, each in described.items()
    }
    return xr.Dataset._construct_direct(variables | coords, set(coords), indexes=indexes)
