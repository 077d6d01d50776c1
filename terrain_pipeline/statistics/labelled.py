"""Run a plan over labelled terrain, in memory or lazily."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from terrain_pipeline.grid.labelled import as_elevation
from terrain_pipeline.grid.spacing import ground_spacing
from terrain_pipeline.statistics.family import Floats, Grid, Statistic, Values
from terrain_pipeline.statistics.tiles import Plan
from terrain_pipeline.threads import one_thread


def prepare(elevation: xr.DataArray | ArrayLike) -> tuple[xr.DataArray, Grid]:
    """The heights with their spatial dimensions last, and their grid."""
    elevation = as_elevation(elevation)
    shape = elevation.shape[-2 if "y" in elevation.dims else -1 :]
    if 0 in shape:
        raise ValueError(f"heights of shape {elevation.shape} hold no point: check the selection")
    return elevation, Grid.of(shape, ground_spacing(elevation))


def evaluate(elevation: xr.DataArray, plan: Plan, described: Mapping[str, Statistic]) -> xr.Dataset:
    """The `described` statistics of `plan`, over the leading dimensions of `elevation`."""
    grid = plan.grid
    dims, shape = elevation.dims[: -grid.ndim], elevation.shape[: -grid.ndim]
    tiles = elevation.data if grid.ndim == 2 else elevation.data[..., None, :]
    if elevation.chunks is None:
        values = _unstack(plan.run(_stack(tiles)), shape)
    else:
        values = _lazily(tiles, plan, described)
    coords: dict[Any, Any] = {
        name: coord.variable
        for name, coord in elevation.coords.items()
        if set(coord.dims) <= set(dims)
    }
    for statistic in described.values():
        coords |= {dim: (dim, *labels) for dim, labels in statistic.coords.items()}
    variables = {name: ((*dims, *s.dims), values[name], s.attrs) for name, s in described.items()}
    return xr.Dataset(variables, coords)


def _stack(tiles: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(tiles).reshape(math.prod(tiles.shape[:-2]), *tiles.shape[-2:])


def _unstack(values: Values, shape: tuple[int, ...]) -> Values:
    return {name: value.reshape(shape + value.shape[1:]) for name, value in values.items()}


def _summarise(window: NDArray[Any], plan: Plan, step: int) -> NDArray[np.object_]:
    """A block of objects that holds the step's result for a block of tiles."""
    with one_thread():
        result: list[Floats] = plan.summarise(step, _stack(window))
    block = np.empty((1,) * (window.ndim - 2), object)
    block.flat[0] = (window.shape[:-2], result)
    return block


def _finish(*blocks: NDArray[np.object_], plan: Plan, record: np.dtype[Any]) -> NDArray[Any]:
    """A block of records that hold every statistic of a block of tiles."""
    shape = blocks[0].flat[0][0]
    values = _unstack(plan.finish([block.flat[0][1] for block in blocks]), shape)
    records = np.empty(shape, record)
    for name in record.names or ():
        records[name] = values[name]
    return records


def _lazily(tiles: Any, plan: Plan, described: Mapping[str, Statistic]) -> dict[str, Any]:
    import dask.array as da

    axes = tuple(range(tiles.ndim))
    leading = axes[:-2]
    blocks = []
    for step, window in enumerate(plan.windows):
        part = tiles[..., *window].rechunk({axes[-2]: -1, axes[-1]: -1})
        meta = np.empty((0,) * len(leading), object)
        summary = da.blockwise(
            _summarise, leading, part, axes, plan=plan, step=step, concatenate=True, meta=meta
        )
        blocks += [summary, leading]
    record = np.dtype([(name, s.dtype, s.shape) for name, s in described.items()])
    meta = np.empty((0,) * len(leading), record)
    records = da.blockwise(_finish, leading, *blocks, plan=plan, record=record, meta=meta)
    return {name: records[name] for name in described}
